#include <cstdlib>

#include "binding/exports.h"
#include "binding/handle.h"
#include "binding/views.h"
#include "collector/registry.h"

namespace tensordump::binding {
namespace {

using Call = const Napi::CallbackInfo&;

Handle& handleOf(Call call) { return *call[0].As<Napi::External<Handle>>().Data(); }
TensorDumpCollector& collectorOf(Call call) { return *handleOf(call).collector; }
int64_t integer(const Napi::Value& value) { return value.As<Napi::Number>().Int64Value(); }
std::string string(const Napi::Value& value) { return value.As<Napi::String>().Utf8Value(); }
format::Status statusOf(const Napi::Value& code) { return static_cast<format::Status>(integer(code)); }
const void* ownerOf(Call call) { return static_cast<napi_env>(call.Env()); }

template <typename Number>
Napi::Value number(Call call, Number value) {
  return Napi::Number::New(call.Env(), static_cast<double>(value));
}

std::string_view textOf(napi_env env, napi_value string, std::span<char> buffer) {
  size_t bytes = 0;
  napi_get_value_string_utf8(env, string, buffer.data(), buffer.size(), &bytes);
  return {buffer.data(), bytes};
}

// Empty for an argument that was left out.
std::string_view text(Call call, size_t index, std::span<char> buffer) {
  return index < call.Length() ? textOf(call.Env(), call[index], buffer) : std::string_view();
}

Config configOf(const Napi::Object& from) {
  const auto bytes = [&](const char* key) { return static_cast<uint64_t>(integer(from[key])); };
  return {
      .runFolder = string(from["runFolder"]),
      .streamName = string(from["streamName"]),
      .identity = string(from["identity"]),
      .budgetName = string(from["budgetName"]),
      .bufferBytes = bytes("bufferBytes"),
      .onFull = string(from["onFull"]) == "drop" ? OnFull::Drop : OnFull::Block,
      .maxBytes = bytes("maxBytes"),
      .keepLastBytes = bytes("keepLastBytes"),
      .stallTimeout = Milliseconds(integer(from["stallTimeoutMs"])),
      .hangWarning = Milliseconds(integer(from["hangWarningMs"])),
      .quiet = from.Get("quiet").ToBoolean(),
      .watchForNaN = from.Get("watchForNaN").ToBoolean(),
      .holdsSteps = from.Get("holdsSteps").ToBoolean(),
      .foldsOwnRun = from.Get("foldsOwnRun").ToBoolean(),
      .foldsEarlierRuns = from.Get("foldsEarlierRuns").ToBoolean(),
  };
}

Napi::Value open(Call call) {
  auto handle = std::make_unique<Handle>();
  handle->numbers = viewed<double>(call[1]).data();
  handle->numbersOwner = Napi::Persistent(call[1].As<Napi::Object>());
  handle->collector =
      std::make_shared<TensorDumpCollector>(std::make_shared<Os>(), configOf(call[0].As<Napi::Object>()));
  registry::add(ownerOf(call), handle->collector);
  return Napi::External<Handle>::New(call.Env(), handle.release(), [](Napi::Env, Handle* garbage) {
    const std::unique_ptr<Handle> owned(garbage);
    if (owned->collector) registry::abandon(owned->collector);
  });
}

double offsetOrNone(std::optional<uint64_t> offset) { return offset ? static_cast<double>(*offset) : -1; }

// TypeScript has checked this too, but a getter that ran since may have detached or shrunk the buffer.
bool liesWithin(const Tensor& tensor, int64_t offset, size_t bufferBytes) {
  const uint64_t bytes = tensor.bytes();
  const uint64_t width = elementBytes(tensor.dtype);
  int64_t last = offset;
  for (size_t axis = 0; axis < tensor.strides.size(); axis++) {
    last += std::max<int64_t>(0, (tensor.shape[axis] - 1) * tensor.strides[axis]);
  }
  return bytes == 0 || static_cast<uint64_t>(last) * width + (tensor.strides.empty() ? bytes : width) <= bufferBytes;
}

// Even the result crosses in the array, and the handle is bound to the function: each N-API call is 3% of the whole.
napi_value record(napi_env env, napi_callback_info info) {
  std::array<napi_value, 5> arguments;
  size_t count = arguments.size();
  void* bound = nullptr;
  napi_get_cb_info(env, info, &count, arguments.data(), nullptr, &bound);
  Handle& handle = *static_cast<Handle*>(bound);
  const auto text = [&](size_t index, std::span<char> buffer) {
    return index < count ? textOf(env, arguments[index], buffer) : std::string_view();
  };
  const auto slot = [&](size_t index) { return static_cast<int64_t>(handle.numbers[index]); };
  const auto ndim = static_cast<size_t>(slot(Handle::kNdim));
  const auto flags = slot(Handle::kFlags);
  const size_t strided = (flags & Handle::kStrided) != 0 ? ndim : 0;
  std::array<int64_t, 2 * kMaxNdim> extents;
  for (size_t i = 0; i < ndim + strided; i++) extents[i] = slot(Handle::kExtents + i);

  Tensor& tensor = handle.tensor;
  tensor.label = {text(1, handle.name), text(2, handle.task), text(3, handle.model), text(4, handle.text)};
  tensor.dtype = static_cast<Dtype>(slot(Handle::kDtype));
  tensor.shape = {extents.data(), ndim};
  tensor.strides = {extents.data() + ndim, strided};
  tensor.step = static_cast<uint32_t>(slot(Handle::kStep));
  tensor.task = static_cast<uint64_t>(slot(Handle::kTask));
  tensor.role = static_cast<format::Role>(slot(Handle::kRole));
  tensor.keepValues = (flags & Handle::kKeepValues) != 0;
  tensor.marked = (flags & Handle::kMarked) != 0;
  tensor.partial = (flags & Handle::kPartial) != 0;
  tensor.replayed = (flags & Handle::kReplayed) != 0;
  tensor.identity = static_cast<uint64_t>(slot(Handle::kIdentity));

  void* data = nullptr;
  size_t bytes = 0;
  napi_get_buffer_info(env, arguments[0], &data, &bytes);
  handle.numbers[Handle::kResult] = Handle::kBufferGone;
  if (!liesWithin(tensor, slot(Handle::kOffset), bytes)) return nullptr;
  tensor.origin =
      static_cast<std::byte*>(data) + static_cast<size_t>(slot(Handle::kOffset)) * elementBytes(tensor.dtype);
  Recorded result;
  if ((flags & Handle::kHeld) != 0) {
    handle.numbers[Handle::kHeldAt] = offsetOrNone(handle.collector->hold(tensor));
  } else {
    result = handle.collector->record(tensor);
  }
  handle.numbers[Handle::kResult] = (result.taken ? Handle::kTaken : 0) | (result.sawNaN ? Handle::kSawNaN : 0);
  return nullptr;
}

// The function is good for as long as the handle is.
Napi::Value recorderOf(Call call) {
  napi_value function = nullptr;
  napi_create_function(call.Env(), "record", NAPI_AUTO_LENGTH, record, &handleOf(call), &function);
  return {call.Env(), function};
}

Napi::Value beginTask(Call call) {
  Handle& handle = handleOf(call);
  const Label label{text(call, 1, handle.name), text(call, 4, handle.task), text(call, 2, handle.model),
                    text(call, 3, handle.text)};
  const auto slot = [&](size_t index) { return static_cast<uint64_t>(handle.numbers[index]); };
  std::array<format::Edge, format::kMostEdges> edges;
  for (size_t i = 0; i < slot(Handle::kNdim); i++) edges[i] = {slot(Handle::kExtents + i)};
  const format::Links links{{slot(Handle::kFlags) & ~uint64_t{Handle::kHeld}}, {edges.data(), slot(Handle::kNdim)}};
  const auto step = static_cast<uint32_t>(slot(Handle::kStep));
  TaskToken token;
  if ((slot(Handle::kFlags) & Handle::kHeld) != 0) {
    const HeldTask task = handle.collector->holdTask(slot(Handle::kTask), step, label, links);
    token = task.token;
    handle.numbers[Handle::kHeldAt] = offsetOrNone(task.offset);
  } else {
    token = handle.collector->beginTask(slot(Handle::kTask), step, label, links);
  }
  return number(call, 2 * token.slot + (token.hasFrame ? 1 : 0));
}

void endTask(Call call) {
  Handle& handle = handleOf(call);
  const auto token = static_cast<uint32_t>(integer(call[2]));
  handle.collector->endTask(static_cast<uint64_t>(integer(call[1])), {token / 2, token % 2 == 1},
                            static_cast<uint8_t>(handle.numbers[Handle::kFlags]), text(call, 3, handle.name));
}

void remark(Call call) {
  collectorOf(call).remark(static_cast<format::Kind>(integer(call[1])), static_cast<uint64_t>(integer(call[2])),
                           text(call, 3, handleOf(call).text));
}

void copyHeld(Call call) { collectorOf(call).copyHeld(static_cast<uint64_t>(integer(call[1])), viewed(call[2])); }

void release(Call call) { collectorOf(call).release(static_cast<uint64_t>(integer(call[1]))); }

void countStep(Call call) { collectorOf(call).countStep(static_cast<format::StepCount>(integer(call[1]))); }

void setWaiting(Call call) { collectorOf(call).setWaiting(static_cast<uint64_t>(integer(call[1]))); }

Napi::Value nanMatters(Call call) { return Napi::Boolean::New(call.Env(), collectorOf(call).nanMatters()); }

Napi::Value isNaNUnread(Call call) {
  return Napi::Boolean::New(call.Env(), collectorOf(call).isNaNUnread(static_cast<uint64_t>(integer(call[1]))));
}

Napi::Value holdWeakly(Call call) {
  Handle& handle = handleOf(call);
  handle.weakly[++handle.lastWeakKey] = Napi::Weak(call[1].As<Napi::Object>());
  return number(call, handle.lastWeakKey);
}

Napi::Value takeBack(Call call) {
  const auto held = handleOf(call).weakly.extract(integer(call[1]));
  const Napi::Value target = held ? held.mapped().Value() : Napi::Value();
  return target.IsEmpty() ? call.Env().Undefined() : target;
}

Napi::Value requestFlush(Call call) { return number(call, collectorOf(call).requestFlush()); }

Napi::Value isFlushed(Call call) {
  return Napi::Boolean::New(call.Env(), collectorOf(call).isFlushed(static_cast<uint64_t>(integer(call[1]))));
}

void requestFinalize(Call call) {
  if (call[3].ToBoolean()) collectorOf(call).skipFinalSync();
  collectorOf(call).requestFinalize(statusOf(call[1]), string(call[2]));
}

void requestDiscard(Call call) { collectorOf(call).requestDiscard(); }

Napi::Value canFinalizeAtOnce(Call call) {
  return Napi::Boolean::New(call.Env(), collectorOf(call).canFinalizeAtOnce());
}

Napi::Value finalize(Call call) {
  Handle& handle = handleOf(call);
  const Summary summary = std::exchange(handle.collector, nullptr)->finalize(format::Status::Aborted);
  handle.weakly.clear();
  auto result = Napi::Object::New(call.Env());
  result["status"] = number(call, summary.status);
  result["recorded"] = number(call, summary.recorded);
  result["dropped"] = number(call, summary.dropped);
  result["overwritten"] = number(call, summary.overwritten);
  result["error"] = summary.error;
  result["stalled"] = summary.stalled;
  return result;
}

void expectEnding(Call call) {
  registry::expect(call[2].ToBoolean() ? nullptr : ownerOf(call), statusOf(call[0]), string(call[1]));
}

void finalizeAll(Call call) { registry::finalize(ownerOf(call)); }

void beginFold(Call call) {
  registry::beginFold(std::make_shared<Os>(), string(call[0]), Milliseconds(integer(call[1])));
}

// For a worker, where process.exit ends only the thread.
void exitProcess(Call call) {
  registry::expect(nullptr, statusOf(call[0]), string(call[1]));
  registry::finalize(nullptr);
  std::_Exit(static_cast<int>(integer(call[2])));
}

}  // namespace

void exportCollector(Napi::Env env, Napi::Object exports) {
  env.AddCleanupHook([owner = static_cast<napi_env>(env)] { registry::finalize(owner); });
  exports["open"] = Napi::Function::New<open>(env);
  exports["recorderOf"] = Napi::Function::New<recorderOf>(env);
  exports["beginTask"] = Napi::Function::New<beginTask>(env);
  exports["endTask"] = Napi::Function::New<endTask>(env);
  exports["remark"] = Napi::Function::New<remark>(env);
  exports["copyHeld"] = Napi::Function::New<copyHeld>(env);
  exports["release"] = Napi::Function::New<release>(env);
  exports["countStep"] = Napi::Function::New<countStep>(env);
  exports["setWaiting"] = Napi::Function::New<setWaiting>(env);
  exports["nanMatters"] = Napi::Function::New<nanMatters>(env);
  exports["isNaNUnread"] = Napi::Function::New<isNaNUnread>(env);
  exports["holdWeakly"] = Napi::Function::New<holdWeakly>(env);
  exports["takeBack"] = Napi::Function::New<takeBack>(env);
  exports["requestFlush"] = Napi::Function::New<requestFlush>(env);
  exports["isFlushed"] = Napi::Function::New<isFlushed>(env);
  exports["requestFinalize"] = Napi::Function::New<requestFinalize>(env);
  exports["requestDiscard"] = Napi::Function::New<requestDiscard>(env);
  exports["canFinalizeAtOnce"] = Napi::Function::New<canFinalizeAtOnce>(env);
  exports["finalize"] = Napi::Function::New<finalize>(env);
  exports["expectEnding"] = Napi::Function::New<expectEnding>(env);
  exports["finalizeAll"] = Napi::Function::New<finalizeAll>(env);
  exports["beginFold"] = Napi::Function::New<beginFold>(env);
  exports["exitProcess"] = Napi::Function::New<exitProcess>(env);
}

}  // namespace tensordump::binding
