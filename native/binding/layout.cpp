// Describes every layout that TypeScript shares with C++. `npm run layout` writes lib/layout.ts from it.
#include <initializer_list>

#include "binding/exports.h"
#include "binding/handle.h"
#include "format/columns.h"
#include "format/state.h"
#include "kernels/drift.h"
#include "parallel/pairs.h"

namespace tensordump::binding {
namespace {

struct Named {
  template <class Number>
  Named(const char* name, Number number) : name(name), number(static_cast<int>(number)) {}

  const char* name;
  int number;
};

// Adds constants to an object, each as `{ comment, value }`.
class Constants {
 public:
  explicit Constants(Napi::Object into) : into_(into) {}

  template <class Number>
  void number(const char* name, const char* comment, Number value) {
    add(name, comment, Napi::Number::New(into_.Env(), static_cast<double>(value)));
  }

  // An object from names to numbers.
  void table(const char* name, const char* comment, std::initializer_list<Named> entries) {
    auto object = Napi::Object::New(into_.Env());
    for (const Named& entry : entries) object[entry.name] = entry.number;
    add(name, comment, object);
  }

  // An array from numbers to names.
  void list(const char* name, const char* comment, std::initializer_list<Named> entries) {
    auto array = Napi::Array::New(into_.Env());
    for (const Named& entry : entries) array[static_cast<uint32_t>(entry.number)] = entry.name;
    add(name, comment, array);
  }

 private:
  void add(const char* name, const char* comment, Napi::Value value) {
    auto constant = Napi::Object::New(into_.Env());
    constant["comment"] = comment;
    constant["value"] = value;
    into_[name] = constant;
  }

  Napi::Object into_;
};

// clang-format off
#define BYTE_OF(Struct, member) {#member, offsetof(Struct, member)}
#define DOUBLE_OF(Struct, member) {#member, offsetof(Struct, member) / sizeof(double)}

void describeTensors(Constants& out) {
  using enum Dtype;
  out.list("DTYPE_NAMES", "The dtypes, by their numbers in a dump.", {
      {"bool", Bool}, {"int2", Int2}, {"int4", Int4}, {"int8", Int8}, {"int16", Int16}, {"int32", Int32},
      {"int64", Int64}, {"uint2", Uint2}, {"uint4", Uint4}, {"uint8", Uint8}, {"uint16", Uint16}, {"uint32", Uint32},
      {"uint64", Uint64}, {"float16", Float16}, {"bfloat16", Bfloat16}, {"float32", Float32}, {"float64", Float64},
      {"complex64", Complex64}, {"complex128", Complex128}, {"float8_e4m3fn", Float8E4m3fn},
      {"float8_e4m3fnuz", Float8E4m3fnuz}, {"float8_e5m2", Float8E5m2}, {"float8_e5m2fnuz", Float8E5m2fnuz},
      {"float8_e8m0fnu", Float8E8m0fnu}, {"float4_e2m1fn", Float4E2m1fn}});
  out.number("MAX_NDIM", "", kMaxNdim);
  out.table("STAT", "Where each statistic lies in the doubles that the kernels fill and dumps store.", {
      DOUBLE_OF(Stats, count), DOUBLE_OF(Stats, nan), DOUBLE_OF(Stats, posInf), DOUBLE_OF(Stats, negInf),
      DOUBLE_OF(Stats, zeros), DOUBLE_OF(Stats, firstNaN), DOUBLE_OF(Stats, firstInf), DOUBLE_OF(Stats, min),
      DOUBLE_OF(Stats, max), DOUBLE_OF(Stats, mean), DOUBLE_OF(Stats, std)});
  out.number("STAT_FIELDS", "", sizeof(Stats) / sizeof(double));
}

void describeFrames(Constants& out) {
  using namespace format;
  out.number("FORMAT_VERSION", "", kVersion);
  out.table("KIND", "The kinds of frame.", {
      {"pad", Kind::Pad}, {"tensor", Kind::Tensor}, {"piece", Kind::Piece}, {"begin", Kind::TaskBegin},
      {"end", Kind::TaskEnd}, {"drop", Kind::Drop}, {"skip", Kind::Skip}, {"filter", Kind::Filter},
      {"note", Kind::Note}, {"disagreement", Kind::Disagreement}, {"source", Kind::Source},
      {"backend", Kind::Backend}});
  out.table("AT", "The byte at which each field of a frame's head lies.", {
      BYTE_OF(Header, version), BYTE_OF(Header, kind), BYTE_OF(Header, position), BYTE_OF(Header, headBytes),
      BYTE_OF(Header, payloadBytes), BYTE_OF(Header, payloadChecksum), BYTE_OF(Header, step),
      {"time", offsetof(Header, timeUs)},
      BYTE_OF(PieceHead, stats), BYTE_OF(PieceHead, dtype), BYTE_OF(PieceHead, codec), BYTE_OF(PieceHead, role),
      BYTE_OF(PieceHead, ndim), BYTE_OF(PieceHead, flags),
      BYTE_OF(TensorHead, sequence), BYTE_OF(TensorHead, task), BYTE_OF(TensorHead, source),
      {"tensorLabel", offsetof(TensorHead, label)},
      BYTE_OF(EventHead, value), BYTE_OF(EventHead, detail), {"eventLabel", offsetof(EventHead, label)}});
  out.number("HEADER_BYTES", "", sizeof(Header));
  out.table("TENSOR_FLAG", "", {
      {"hasValues", kHasValues}, {"shared", kShared}, {"hasStrides", kHasStrides}, {"marked", kMarked},
      {"partial", kPartial}, {"replayed", kReplayed}});
  out.list("ROLES", "", {{"value", Role::Value}, {"input", Role::Input}, {"output", Role::Output}});
  out.list("NAN_USES", "What a task does with a NaN that it is given and does not put out.", {
      {"computes", NaNUse::Computes}, {"ignores", NaNUse::Ignores}, {"discards", NaNUse::Discards}});
  out.table("TASK_TRAIT", "Masks for the `detail` of a TaskBegin.", {
      {"nanUse", TaskTraits::kNaNUse}, {"replayed", TaskTraits::kReplayed}, {"ownCount", TaskTraits::kOwnCount}});
  out.table("END_FLAG", "", {{"failed", kFailed}, {"lacksOutputs", kLacksOutputs}});
  out.table("TRAIT", "The bits of a batch's column of `traits`.", {
      {"nan", kHasNaN}, {"inf", kHasInf}, {"float", kIsFloat}, {"partial", kIsPartial}, {"blank", kIsBlank}});
  out.list("EDGE_KINDS", "How an operand of a task is recorded.", {
      {"named", Edge::kNamed}, {"copied", Edge::kCopied}, {"omitted", Edge::kOmitted}, {"outside", Edge::kOutside}});
  out.number("MOST_EDGES", "", kMostEdges);
  out.list("DROP_REASONS", "", {
      {"none", DropReason::None}, {"bufferFull", DropReason::BufferFull}, {"maxBytes", DropReason::MaxBytes},
      {"freeSpace", DropReason::FreeSpace}, {"failure", DropReason::Failure}});
}

void describeState(Constants& out) {
  using namespace format;
  out.table("STATE_AT", "The byte at which each field of the `state` file lies.", {
      BYTE_OF(State, version), BYTE_OF(State, segmentBytes), BYTE_OF(State, arenaBytes), BYTE_OF(State, evicts),
      BYTE_OF(State, fixedChecksum), BYTE_OF(State, finalChecksum), BYTE_OF(State, sealed), BYTE_OF(State, stored),
      BYTE_OF(State, head), BYTE_OF(State, offered), BYTE_OF(State, recorded), BYTE_OF(State, lastDropReason),
      BYTE_OF(State, lostTaskEnds), BYTE_OF(State, status), BYTE_OF(State, reason), BYTE_OF(State, identity),
      BYTE_OF(State, tasks), BYTE_OF(State, watched), BYTE_OF(State, wentWrong), BYTE_OF(State, keptSteps)});
  out.table("STEP_COUNT", "", {
      {"watched", StepCount::Watched}, {"wentWrong", StepCount::WentWrong}, {"kept", StepCount::Kept}});
  out.number("STATE_BYTES", "", sizeof(State));
  out.table("TASK_SLOT", "", {BYTE_OF(TaskSlot, step), BYTE_OF(TaskSlot, name), {"bytes", sizeof(TaskSlot)}});
  out.list("STATUSES", "", {
      {"running", Status::Open}, {"complete", Status::Complete}, {"aborted", Status::Aborted},
      {"killed", Status::Killed}, {"failed", Status::Failed}});
}

void describeCalls(Constants& out) {
  using H = Handle;
  out.table("SLOT", "The array of numbers that `record` and `beginTask` read.", {
      {"dtype", H::kDtype}, {"role", H::kRole}, {"flags", H::kFlags}, {"step", H::kStep}, {"task", H::kTask},
      {"offset", H::kOffset}, {"ndim", H::kNdim}, {"identity", H::kIdentity}, {"result", H::kResult},
      {"heldAt", H::kHeldAt}, {"extents", H::kExtents}});
  out.table("FLAG", "", {
      {"keepValues", H::kKeepValues}, {"marked", H::kMarked}, {"partial", H::kPartial}, {"strided", H::kStrided},
      {"replayed", H::kReplayed}, {"held", H::kHeld}});
  out.table("RESULT", "", {{"taken", H::kTaken}, {"sawNaN", H::kSawNaN}, {"bufferGone", H::kBufferGone}});
  out.number("MAX_NAME_BYTES", "", H::kMaxNameBytes);
  out.number("MAX_DETAILS_BYTES", "", H::kMaxTextBytes);
}

void describeComparisons(Constants& out) {
  using kernels::Rule;
  using parallel::Outcome;
  out.list("RULE_FIELDS", "The fields of a comparison's rule, in the order in which the kernel takes them.", {
      DOUBLE_OF(Rule, atol), DOUBLE_OF(Rule, rtol), DOUBLE_OF(Rule, atolPerScale), DOUBLE_OF(Rule, reach),
      DOUBLE_OF(Rule, leastScale), DOUBLE_OF(Rule, grain), DOUBLE_OF(Rule, steady), DOUBLE_OF(Rule, noise),
      DOUBLE_OF(Rule, scatter), DOUBLE_OF(Rule, fewest)});
  out.table("OUTCOME", "Where each result of a comparison lies. `worstA` and `worstB` take two doubles each.", {
      DOUBLE_OF(Outcome, faultA), DOUBLE_OF(Outcome, faultB), DOUBLE_OF(Outcome, differing), DOUBLE_OF(Outcome, maxAbs),
      DOUBLE_OF(Outcome, maxRel), DOUBLE_OF(Outcome, cosine), DOUBLE_OF(Outcome, snr), DOUBLE_OF(Outcome, error),
      DOUBLE_OF(Outcome, atol), DOUBLE_OF(Outcome, driftKind), DOUBLE_OF(Outcome, driftAmount), DOUBLE_OF(Outcome, driftAxis), DOUBLE_OF(Outcome, driftIndex), DOUBLE_OF(Outcome, mayBeCancellation),
      DOUBLE_OF(Outcome, worstIndex), DOUBLE_OF(Outcome, worstA), DOUBLE_OF(Outcome, worstB)});
  out.number("OUTCOME_FIELDS", "", sizeof(Outcome) / sizeof(double));
  using enum kernels::Drift::Kind;
  out.list("DRIFTS", "", {{"none", None}, {"scale", Scale}, {"offset", Offset}, {"noise", Noise}, {"scatter", Scatter}, {"part", Part}, {"slice", Slice}});
}

#undef BYTE_OF
#undef DOUBLE_OF
// clang-format on

Napi::Value layout(const Napi::CallbackInfo& call) {
  auto object = Napi::Object::New(call.Env());
  Constants constants(object);
  for (const auto describe : {describeTensors, describeFrames, describeState, describeCalls, describeComparisons}) {
    describe(constants);
  }
  return object;
}

}  // namespace

void exportLayout(Napi::Env env, Napi::Object exports) { exports["layout"] = Napi::Function::New<layout>(env); }

}  // namespace tensordump::binding
