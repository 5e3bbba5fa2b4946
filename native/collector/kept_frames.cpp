#include "collector/kept_frames.h"

#include "format/columns.h"
#include "kernels/kernels.h"

namespace tensordump {

using format::EventHead;
using format::Header;
using format::Kind;
using format::TensorHead;

namespace {

constexpr size_t kMostTasks = 32;
constexpr size_t kMostOperands = 16;
constexpr size_t kMostDiscarded = 16;
constexpr size_t kMostNoteBytes = 4 * KiB;
// More than a step of a large transformer has, as its last node may read one of its feeds.
constexpr size_t kRecentTensors = 8192;

std::vector<std::byte> copyOf(std::span<const std::byte> bytes) { return {bytes.begin(), bytes.end()}; }

template <typename Head = Header>
const Head& headOf(const std::vector<std::byte>& frame) {
  return *reinterpret_cast<const Head*>(frame.data());
}

std::vector<std::byte> withoutValues(const TensorHead& tensor) {
  auto frame = copyOf(tensor.piece.header.head());
  auto& piece = *reinterpret_cast<format::PieceHead*>(frame.data());
  piece.flags &= static_cast<uint8_t>(~(format::kHasValues | format::kShared));
  piece.header.payloadBytes = piece.header.payloadChecksum = 0;
  format::seal(piece.header);
  return frame;
}

// 1 for a positive infinity, plus 2 for a negative one.
uint64_t infSigns(const TensorHead& tensor) {
  return (tensor.piece.stats.posInf > 0 ? 1 : 0) | (tensor.piece.stats.negInf > 0 ? 2 : 0);
}

}  // namespace

void KeptFrames::Frames::add(Frame frame) {
  const Header header = headOf(frame);
  if (byPosition.contains(header.position)) return;
  byPosition[header.position] = std::move(frame);
  headBytes += header.headBytes;
}

void KeptFrames::see(const Header& frame) {
  if (frame.position % config_.segmentBytes() == 0) segments_.push_back({frame.position, tensorsBegun_});
  const bool isRemark = frame.kind == Kind::Note || frame.kind == Kind::Filter || frame.kind == Kind::Disagreement ||
                        frame.kind == Kind::Source || frame.kind == Kind::Backend;

  if (frame.kind == Kind::Tensor) {
    const auto& tensor = reinterpret_cast<const TensorHead&>(frame);
    tensorsBegun_ = tensor.sequence + 1;
    if (tensor.piece.stats.count == static_cast<double>(tensor.elements())) return seeWholeTensor(tensor, true);
    pending_ = copyOf(frame.head());
  } else if (frame.kind == Kind::Piece) {
    auto& tensor = *reinterpret_cast<TensorHead*>(pending_.data());
    kernels::merge(tensor.piece.stats, reinterpret_cast<const format::PieceHead&>(frame).stats);
    if (tensor.piece.stats.count == static_cast<double>(tensor.elements())) seeWholeTensor(tensor, false);
  } else if (frame.kind == Kind::TaskBegin) {
    seeTaskBegin(reinterpret_cast<const EventHead&>(frame));
  } else if (frame.kind == Kind::TaskEnd) {
    seeTaskEnd(reinterpret_cast<const EventHead&>(frame));
  } else if (isRemark && notes_.headBytes < kMostNoteBytes) {
    notes_.add(copyOf(frame.head()));
    changed_ = true;
  }
}

void KeptFrames::seeTaskBegin(const EventHead& begin) {
  // The oldest tasks are the outer ones, and the newest is the one that hangs. Those between make way.
  if (tasks_.size() >= kMostTasks) tasks_.erase(std::next(tasks_.begin(), kMostTasks / 2));
  tasks_[begin.value].frames.push_back(copyOf(begin.header.head()));
  trail_.beginTask(begin.value, begin.links());
  if (trail_.isOnTrail(begin.value) && nans_.isWhole) reviveSources(begin.links());
  changed_ = true;
}

void KeptFrames::seeTaskEnd(const EventHead& end) {
  const auto task = tasks_.extract(end.value);
  const auto keepIn = [&](Frames& frames) {
    addTask(task.mapped(), frames);
    frames.add(copyOf(end.header.head()));
  };
  changed_ = true;
  const bool isOnTrail = trail_.isOnTrail(end.value);
  if (isOnTrail && task && makeRoomForNaN()) keepIn(nans_);
  trail_.endTask(end.value, (end.detail & format::kLacksOutputs) != 0);
  if (isOnTrail) {
    if (!trail_.isLive()) setAsideNaNs();
  } else if (task && task.mapped().madeNewInf) {
    keepIn(infs_);
  }
}

void KeptFrames::seeWholeTensor(const TensorHead& tensor, bool isInArena) {
  const auto found = tasks_.find(tensor.task);
  Task* task = found == tasks_.end() ? nullptr : &found->second;
  const auto head = tensor.piece.header.head();
  const size_t slot = tensor.sequence % kRecentTensors;
  if (slot >= recent_.size()) recent_.resize(slot + 1);
  recent_[slot].assign(head.begin(), head.end());

  if (tensor.piece.stats.nan > 0) {
    seeNaN(tensor, isInArena);
  } else if (tensor.piece.role == format::Role::Output && trail_.isOnTrail(tensor.task)) {
    if (makeRoomForNaN()) nans_.add(withoutValues(tensor));
  } else if (infSigns(tensor) != 0) {
    seeInf(tensor, task);
  }
  if (task != nullptr && tensor.piece.role == format::Role::Input && task->frames.size() <= kMostOperands) {
    task->frames.push_back(withoutValues(tensor));
    changed_ = true;
  }
}

void KeptFrames::seeNaN(const TensorHead& tensor, bool isInArena) {
  const Header& header = tensor.piece.header;
  if (makeRoomForNaN()) {
    const bool whole = nans_.byPosition.empty() && isInArena && (tensor.piece.flags & format::kHasValues) != 0;
    nans_.add(whole ? copyOf({header.head().data(), header.frameBytes()}) : withoutValues(tensor));
  }
  trail_.addTensor(tensor.sequence, tensor.task, tensor.piece.role, (tensor.piece.flags & format::kReplayed) != 0);
}

// A NaN that a guard discarded counts again when a later task reads it.
void KeptFrames::reviveSources(const format::Links& links) {
  const auto isSource = [&](const auto& kept) {
    if (headOf(kept.second).kind != Kind::Tensor) return false;
    const auto& tensor = headOf<TensorHead>(kept.second);
    const auto leadsHere = [&](format::Edge edge) { return edge.hasSource() && edge.source() == tensor.sequence; };
    return tensor.piece.stats.nan > 0 && std::ranges::any_of(links.edges, leadsHere);
  };
  for (Frames& earlier : discarded_) {
    if (!std::ranges::any_of(earlier.byPosition, isSource)) continue;
    for (Frames revived = std::exchange(earlier, {}); auto& [position, frame] : revived.byPosition) {
      nans_.add(std::move(frame));
    }
  }
}

void KeptFrames::setAsideNaNs() {
  // Without all their frames, revived NaNs would look as if no guard had discarded them.
  if (nans_.isWhole) discarded_.push_back(std::move(nans_));
  if (discarded_.size() > kMostDiscarded) discarded_.pop_front();
  nans_ = {};
}

bool KeptFrames::makeRoomForNaN() {
  nans_.isWhole = nans_.isWhole && nans_.headBytes < mostFaultBytes();
  changed_ = changed_ || nans_.isWhole;
  return nans_.isWhole;
}

// A mask comes again at every step, so each series is kept once. Half of the room is for the tasks that make an
// infinity.
void KeptFrames::seeInf(const TensorHead& tensor, Task* task) {
  uint64_t givenSigns = 0;
  if (task != nullptr) {
    for (const TensorHead* operand : operandsOf(*task)) givenSigns |= infSigns(*operand);
  }
  const bool isMade = tensor.piece.role == format::Role::Output && (infSigns(tensor) & ~givenSigns) != 0;
  if (trail_.isOnTrail(tensor.task) || infs_.headBytes >= mostFaultBytes() / (isMade ? 1 : 2)) return;
  const auto series = static_cast<uint64_t>(format::seriesOf(tensor, 0));
  if (!infSeries_.insert(series << 3 | infSigns(tensor) << 1 | (isMade ? 1 : 0)).second) return;
  infs_.add(withoutValues(tensor));
  if (task != nullptr) task->madeNewInf = true;
  changed_ = true;
}

uint64_t KeptFrames::mostFaultBytes() const { return std::min(config_.keepLastBytes / 32, 256 * KiB); }

std::vector<const TensorHead*> KeptFrames::operandsOf(const Task& task) const {
  std::vector<const TensorHead*> operands;
  for (const Frame& input : std::span(task.frames).subspan(1)) operands.push_back(&headOf<TensorHead>(input));
  for (const format::Edge edge : headOf<EventHead>(task.frames[0]).links().edges) {
    const size_t slot = edge.source() % kRecentTensors;
    if (!edge.hasSource() || edge.isCopied() || slot >= recent_.size() || operands.size() >= kMostOperands) continue;
    const auto& source = headOf<TensorHead>(recent_[slot]);
    if (source.sequence == edge.source()) operands.push_back(&source);
  }
  return operands;
}

void KeptFrames::addTask(const Task& task, Frames& into) const {
  into.add(task.frames[0]);
  for (const TensorHead* operand : operandsOf(task)) into.add(withoutValues(*operand));
}

KeptFrames::Frames KeptFrames::keptFrames() const {
  Frames kept = nans_;
  for (const Frames* frames : {&notes_, &infs_}) {
    for (const auto& [position, frame] : frames->byPosition) kept.add(frame);
  }
  const uint64_t mostBytes = kept.headBytes + config_.keepLastBytes / 16;
  for (auto task = tasks_.rbegin(); task != tasks_.rend() && kept.headBytes <= mostBytes; ++task) {
    addTask(task->second, kept);
  }
  return kept;
}

void KeptFrames::saveFaults() {
  if (savedFaultBytes_ != nans_.headBytes + infs_.headBytes) save();
}

void KeptFrames::save() {
  forgetEvictedSegments();
  if (!std::exchange(changed_, false)) return;
  savedFaultBytes_ = nans_.headBytes + infs_.headBytes;
  Frame bytes;
  for (const Frames kept = keptFrames(); const auto& [position, frame] : kept.byPosition) {
    bytes.insert(bytes.end(), frame.begin(), frame.end());
  }
  const std::string path = config_.streamFolder() + "/kept";
  File file(os_, path + ".new", OpenMode::CreateNew);
  file.write(bytes, 0);
  file.close();
  checked(os_.rename(file.path(), path), "replace", path);
}

void KeptFrames::forgetEvictedSegments() {
  while (!segments_.empty() && !File::find(os_, segmentPath(config_.streamFolder(), segments_.front().position))) {
    segments_.pop_front();
  }
}

uint64_t KeptFrames::countOverwritten() {
  forgetEvictedSegments();
  const SegmentStart first = segments_.empty() ? SegmentStart{UINT64_MAX, tensorsBegun_} : segments_.front();
  const auto outlives = [&](const auto& kept) {
    return headOf(kept.second).kind == Kind::Tensor && kept.first < first.position;
  };
  return first.tensorsBefore - static_cast<uint64_t>(std::ranges::count_if(keptFrames().byPosition, outlives));
}

}  // namespace tensordump
