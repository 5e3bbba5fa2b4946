#include "collector/producer.h"

#include "format/words.h"

namespace tensordump {

using format::DropReason;
using format::EventHead;
using format::Header;
using format::increment;
using format::Kind;
using format::PieceHead;
using format::TensorHead;

namespace {

constexpr uint64_t kReservedBytes = 4 * KiB;

}  // namespace

Producer::Producer(Shared& shared)
    : shared_(shared),
      state_(*shared.state),
      patience_(shared.config.onFull == OnFull::Block ? Ring::Patience::WhileProgress : Ring::Patience::Never),
      largestKept_(shared.config.largestTensorKept()),
      ring_(shared),
      tasks_(state_),
      held_(shared) {}

Recorded Producer::record(const Tensor& tensor) {
  const DropReason markerRefusal = hasUnmarkedDrops_ ? markDrops() : DropReason::None;
  // Counted first, so that a tensor which a kill cuts short counts as dropped.
  increment(state_.offered);
  std::optional<Stats> stats;
  if (shared_.config.watchForNaN) stats = scanner_.statisticsOf(tensor);
  const bool holdsNaN = stats && stats->nan > 0;
  const uint64_t sequence = state_.recorded.load(std::memory_order_relaxed);

  // No tensor is taken before the hole in front of it is marked.
  const DropReason reason = hasUnmarkedDrops_ ? markerRefusal : store(tensor, stats);
  if (reason == DropReason::None) {
    increment(state_.recorded);
  } else {
    noteDrop(reason);
  }
  // A replay only shows what becomes of the program's NaNs. No edge can lead to a dropped tensor.
  if (holdsNaN && reason == DropReason::None && (!tensor.replayed || trail_.isOnTrail(tensor.task))) {
    trail_.addTensor(sequence, tensor.task, tensor.role, tensor.replayed);
  }
  return {reason == DropReason::None, holdsNaN && !tensor.replayed};
}

DropReason Producer::store(const Tensor& tensor, std::optional<Stats>& stats) {
  const uint64_t bytes = tensor.bytes();
  const uint32_t headBytes = headBytesOf(tensor);
  const bool keep = tensor.keepValues && mayKeepValues(tensor, headBytes, bytes);
  Repeats::Entry* entry = keep && Repeats::isCandidate(tensor, bytes) ? &repeats_.entryFor(tensor) : nullptr;
  const bool repeat = entry != nullptr && ring_.isNear(entry->position, ring_.plan(headBytes, {}).end) &&
                      Repeats::matches(*entry, tensor, bytes, shared_.arena);
  const Ring::Payload payload{keep && !repeat ? bytes : 0, !tensor.isRowMajor()};

  if (const DropReason refusal = admit(headBytes, payload, Priority::Normal); refusal != DropReason::None) {
    return refusal;
  }
  Header* frame = ring_.begin(Kind::Tensor, headBytes, payload, patience_);
  if (frame == nullptr) return DropReason::Failure;
  TensorHead* head = writeHead(frame, tensor, state_.recorded.load(std::memory_order_relaxed));

  if (repeat) {
    if (!entry->stats) entry->stats = stats ? *stats : scanner_.statisticsOf(tensor);
    head->piece.flags |= format::kShared;
    head->piece.stats = *entry->stats;
    head->source = entry->position;
  } else if (keep) {
    head->piece.flags |= format::kHasValues;
    const uint64_t position = head->piece.header.position;
    if (!writeValues(tensor, &head->piece.header, bytes)) return DropReason::Failure;
    if (entry != nullptr) *entry = {tensor.origin, bytes, tensor.dtype, position, stats};
    return DropReason::None;
  } else {
    head->piece.stats = stats ? *stats : scanner_.statisticsOf(tensor);
  }
  ring_.commit(head->piece.header);
  return DropReason::None;
}

bool Producer::mayKeepValues(const Tensor& tensor, uint32_t headBytes, uint64_t bytes) {
  const auto announce = [&](const std::string& message) {
    shared_.say(message);
    remark(Kind::Note, 0, message);
  };
  if (diskIsLow_ || shared_.failed.load(std::memory_order_relaxed)) return false;
  if (ring_.position() + headBytes + bytes > shared_.valuesEnd.load(std::memory_order_relaxed)) {
    diskIsLow_ = true;
    announce("the disk is nearly full, so from here on only statistics are kept");
    return false;
  }
  if (bytes <= largestKept_) return true;
  if (!std::exchange(saidTooLarge_, true)) {
    announce("keepLastBytes has room only for the statistics of tensors over " + std::to_string(largestKept_) +
             " bytes, such as \"" + std::string(tensor.label.name) + "\"");
  }
  return false;
}

DropReason Producer::admit(uint32_t headBytes, Ring::Payload payload, Priority priority, uint64_t prepaid) {
  if (shared_.failed.load(std::memory_order_relaxed)) return DropReason::Failure;
  const Ring::Plan plan = ring_.plan(headBytes, payload);
  if (plan.end > shared_.recordingEnd.load(std::memory_order_relaxed)) {
    shared_.failForFullDisk();
    return DropReason::FreeSpace;
  }
  const uint64_t spare = priority == Priority::Normal ? kReservedBytes : 0;
  if (patience_ == Ring::Patience::Never && !ring_.hasRoom(plan.end + spare)) return DropReason::BufferFull;

  const Budget::Verdict verdict = shared_.budget.take(plan.end - ring_.position() + plan.headBytes + prepaid);
  if (verdict == Budget::Verdict::FirstRefusal) {
    shared_.say("the dump has reached maxBytes (" + std::to_string(shared_.config.maxBytes) +
                " bytes), so later tensors are counted as dropped");
  }
  return verdict == Budget::Verdict::Granted ? DropReason::None : DropReason::MaxBytes;
}

bool Producer::writeValues(const Tensor& tensor, Header* frame, uint64_t bytes) {
  for (uint64_t done = 0;;) {
    if (bytes > 0)
      tensor.copyValues(done, {reinterpret_cast<std::byte*>(frame) + frame->headBytes, frame->payloadBytes});
    done += frame->payloadBytes;
    ring_.commit(*frame);
    if (done == bytes) return true;

    frame = ring_.begin(Kind::Piece, sizeof(PieceHead), {bytes - done, !tensor.isRowMajor()}, patience_);
    if (frame == nullptr) return false;
    *reinterpret_cast<PieceHead*>(frame) = {*frame, {}, tensor.dtype, 0, {}, 0, 0, {}};
  }
}

bool Producer::writeEvent(const Event& event) {
  Header* frame = ring_.begin(event.kind, headBytesOf(event), {}, patience_);
  if (frame == nullptr) return false;
  writeHead(frame, event);
  ring_.commit(*frame);
  return true;
}

DropReason Producer::markDrops() {
  const Event drop{Kind::Drop, state_.offered - waiting_ - state_.recorded, state_.lastDropReason};
  const DropReason refusal = admit(headBytesOf(drop), {}, Priority::Normal);
  if (refusal != DropReason::None) return refusal;
  hasUnmarkedDrops_ = !writeEvent(drop);
  return hasUnmarkedDrops_ ? DropReason::Failure : DropReason::None;
}

TaskToken Producer::beginTask(uint64_t id, uint32_t step, const Label& label, const format::Links& links) {
  if (shared_.config.watchForNaN) trail_.beginTask(id, links);
  // Its end is paid for now, in a segment and in the index, so that `maxBytes` never leaves it looking unfinished.
  const Event begin{Kind::TaskBegin, id, links.traits.bits, label, step, links.edges};
  const bool hasFrame =
      admit(headBytesOf(begin), {}, Priority::Normal, 2 * sizeof(EventHead)) == DropReason::None && writeEvent(begin);
  return {static_cast<uint32_t>(tasks_.add(id, step, label.name)), hasFrame};
}

HeldTask Producer::holdTask(uint64_t id, uint32_t step, const Label& label, const format::Links& links) {
  const auto offset = held_.hold(Event{Kind::TaskBegin, id, links.traits.bits, label, step, links.edges});
  return {{static_cast<uint32_t>(tasks_.add(id, step, label.name)), false}, offset};
}

void Producer::endTask(uint64_t id, TaskToken token, uint8_t endFlags, std::string_view error) {
  if (token.hasFrame &&
      (shared_.failed.load(std::memory_order_relaxed) || !writeEvent({Kind::TaskEnd, id, endFlags, {.text = error}}))) {
    increment(state_.lostTaskEnds);
  }
  tasks_.remove(id, token.slot);
  trail_.endTask(id, (endFlags & format::kLacksOutputs) != 0);
}

bool Producer::remark(Kind kind, uint64_t count, std::string_view text) {
  const Event event{kind, count, 0, {.text = text}};
  DropReason refusal = admit(headBytesOf(event), {}, Priority::Reserved);
  if (refusal == DropReason::None && !writeEvent(event)) refusal = DropReason::Failure;
  if (refusal == DropReason::None) return true;
  if (count > 0) {
    increment(state_.offered, count);
    noteDrop(refusal);
  }
  return false;
}

void Producer::countStep(format::StepCount count) {
  using enum format::StepCount;
  increment(count == Watched ? state_.watched : count == WentWrong ? state_.wentWrong : state_.keptSteps);
}

void Producer::setWaiting(uint64_t tensors) {
  state_.offered.store(state_.offered - std::exchange(waiting_, tensors) + tensors, std::memory_order_release);
}

void Producer::noteDrop(DropReason reason) {
  hasUnmarkedDrops_ = true;
  state_.lastDropReason.store(static_cast<uint64_t>(reason), std::memory_order_relaxed);
}

}  // namespace tensordump
