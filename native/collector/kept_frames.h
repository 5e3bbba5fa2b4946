#pragma once

#include <deque>
#include <map>
#include <unordered_set>
#include <vector>

#include "collector/nan_trail.h"
#include "collector/segment.h"

namespace tensordump {

// Under `keepLastBytes`, copies what must outlive eviction into the stream's `kept` file: the notes, the open tasks,
// the first tasks on the way of a NaN that no guard discards, and those that first put out each infinity. A task is
// kept with the statistics of the tensors that its edges lead to.
class KeptFrames {
 public:
  KeptFrames(Os& os, const Config& config) : os_(os), config_(config) {}

  // Takes every sealed frame, in order.
  void see(const format::Header& frame);
  // To be called before a segment can be evicted.
  void save();
  // To be called soon after `see`: if this process is killed, another may evict even its last segment.
  void saveFaults();
  // How many tensors are gone for good, given the segments that are left.
  uint64_t countOverwritten();

 private:
  using Frame = std::vector<std::byte>;

  // Copies of frames, by their positions.
  struct Frames {
    std::map<uint64_t, Frame> byPosition;
    uint64_t headBytes = 0;
    bool isWhole = true;  // none was left out for want of room

    void add(Frame frame);
  };

  struct Task {
    std::vector<Frame> frames;  // its start, and then its inputs
    bool madeNewInf = false;
  };

  void seeTaskBegin(const format::EventHead& begin);
  void seeTaskEnd(const format::EventHead& end);
  void seeWholeTensor(const format::TensorHead& tensor, bool isInArena);
  void seeNaN(const format::TensorHead& tensor, bool isInArena);
  void seeInf(const format::TensorHead& tensor, Task* task);
  void reviveSources(const format::Links& links);
  void setAsideNaNs();
  bool makeRoomForNaN();
  uint64_t mostFaultBytes() const;
  std::vector<const format::TensorHead*> operandsOf(const Task& task) const;
  void addTask(const Task& task, Frames& into) const;
  void forgetEvictedSegments();
  Frames keptFrames() const;

  Os& os_;
  const Config& config_;
  std::map<uint64_t, Task> tasks_;  // the open ones
  std::vector<Frame> recent_;       // the heads of the latest tensors, by the low bits of their sequence numbers
  Frame pending_;                   // the head of a tensor whose pieces are still coming, with their statistics so far
  Frames notes_;
  NaNTrail trail_;
  Frames nans_;                   // since the trail was last clear
  std::deque<Frames> discarded_;  // the same for the last few times before, which are not saved
  Frames infs_;
  std::unordered_set<uint64_t> infSeries_;
  bool changed_ = false;
  uint64_t savedFaultBytes_ = 0;

  struct SegmentStart {
    uint64_t position;
    uint64_t tensorsBefore;
  };
  std::deque<SegmentStart> segments_;
  uint64_t tensorsBegun_ = 0;
};

}  // namespace tensordump
