#include "collector/keeper.h"

#include "kernels/kernels.h"

namespace tensordump {

using format::EventHead;
using format::Header;
using format::Kind;
using format::TensorHead;

namespace {

constexpr size_t kMostTasks = 32;
constexpr size_t kMostFramesOfTask = 16;
constexpr size_t kMostNoteBytes = 4 * KiB;

std::vector<std::byte> copyOf(std::span<const std::byte> bytes) { return {bytes.begin(), bytes.end()}; }

const Header& headerOf(const std::vector<std::byte>& frame) { return *reinterpret_cast<const Header*>(frame.data()); }

std::vector<std::byte> withoutValues(const TensorHead& tensor) {
  auto frame = copyOf(tensor.piece.header.head());
  auto& piece = *reinterpret_cast<format::PieceHead*>(frame.data());
  piece.flags &= static_cast<uint8_t>(~(format::kHasValues | format::kShared));
  piece.header.payloadBytes = piece.header.payloadChecksum = 0;
  format::seal(piece.header);
  return frame;
}

}  // namespace

void Keeper::see(const Header& frame) {
  if (frame.position % config_.segmentBytes() == 0) segments_.push_back({frame.position, tensorsBegun_});
  const auto& event = reinterpret_cast<const EventHead&>(frame);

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
    // The oldest tasks are the outer ones, and the newest is the one that hangs. Those between make way.
    if (tasks_.size() >= kMostTasks) {
      auto middle = std::next(tasks_.begin(), kMostTasks / 2);
      while (middle->second.pinned) ++middle;
      tasks_.erase(middle);
    }
    tasks_[event.value].frames.push_back(copyOf(frame.head()));
    changed_ = true;
  } else if (frame.kind == Kind::TaskEnd) {
    seeTaskEnd(event);
  } else if ((frame.kind == Kind::Note || frame.kind == Kind::Filter) && noteBytes_ < kMostNoteBytes) {
    noteBytes_ += frame.headBytes;
    pinned_.push_back(copyOf(frame.head()));
    changed_ = true;
  }
}

void Keeper::seeTaskEnd(const EventHead& end) {
  const auto task = tasks_.find(end.value);
  if (task == tasks_.end()) return;
  changed_ = true;
  if (task->second.pinned) {
    task->second.frames.push_back(copyOf(end.header.head()));
    save();
  } else {
    tasks_.erase(task);
  }
}

void Keeper::seeWholeTensor(const TensorHead& tensor, bool isInArena) {
  const Stats& stats = tensor.piece.stats;
  const bool isFirstNaN = stats.nan > 0 && !std::exchange(sawNaN_, true);
  const bool isFirstInf = stats.posInf + stats.negInf > 0 && !std::exchange(sawInf_, true);
  const auto task = tasks_.find(tensor.task);

  if (isFirstNaN || isFirstInf) {
    const Header& header = tensor.piece.header;
    const bool whole = isFirstNaN && isInArena && (tensor.piece.flags & format::kHasValues) != 0;
    pinned_.push_back(whole ? copyOf({header.head().data(), header.frameBytes()}) : withoutValues(tensor));
    if (task != tasks_.end()) task->second.pinned = true;
    // At once: if this process is killed, another may evict even its last segment.
    changed_ = true;
    save();
  } else if (task != tasks_.end() && tensor.piece.role == format::Role::Input &&
             task->second.frames.size() < kMostFramesOfTask) {
    task->second.frames.push_back(withoutValues(tensor));
    changed_ = true;
  }
}

std::vector<const Keeper::Frame*> Keeper::keptFrames() const {
  std::vector<const Frame*> frames;
  for (const Frame& frame : pinned_) frames.push_back(&frame);
  uint64_t taskBytes = 0;
  for (auto task = tasks_.rbegin(); task != tasks_.rend(); ++task) {
    if (!task->second.pinned && taskBytes > config_.keepLastBytes / 16) continue;
    for (const Frame& frame : task->second.frames) {
      frames.push_back(&frame);
      taskBytes += frame.size();
    }
  }
  std::ranges::sort(frames, {}, [](const Frame* frame) { return headerOf(*frame).position; });
  return frames;
}

void Keeper::save() {
  forgetEvictedSegments();
  if (!std::exchange(changed_, false)) return;
  Frame bytes;
  for (const Frame* frame : keptFrames()) bytes.insert(bytes.end(), frame->begin(), frame->end());
  const std::string path = config_.streamFolder() + "/kept";
  File file(os_, path + ".new", OpenMode::CreateNew);
  file.write(bytes, 0);
  file.close();
  checked(os_.rename(file.path(), path), "replace", path);
}

void Keeper::forgetEvictedSegments() {
  while (!segments_.empty() && !File::find(os_, segmentPath(config_, segments_.front().position))) {
    segments_.pop_front();
  }
}

uint64_t Keeper::countOverwritten() {
  forgetEvictedSegments();
  const SegmentStart first = segments_.empty() ? SegmentStart{UINT64_MAX, tensorsBegun_} : segments_.front();
  const auto outlives = [&](const Frame* frame) {
    return headerOf(*frame).kind == Kind::Tensor && headerOf(*frame).position < first.position;
  };
  return first.tensorsBefore - static_cast<uint64_t>(std::ranges::count_if(keptFrames(), outlives));
}

}  // namespace tensordump
