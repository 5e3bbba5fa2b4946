#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "collector/segment.h"

namespace tensordump {

// Under `keepLastBytes`, copies what must outlive eviction into the stream's `kept` file: the open tasks with the
// statistics of their inputs, the first NaN and the first infinity with their tasks, and the notes.
class Keeper {
 public:
  Keeper(Os& os, const Config& config) : os_(os), config_(config) {}

  // Takes every sealed frame, in order.
  void see(const format::Header& frame);
  // To be called before a segment can be evicted.
  void save();
  // How many tensors are gone for good, given the segments that are left.
  uint64_t countOverwritten();

 private:
  using Frame = std::vector<std::byte>;
  struct Task {
    std::vector<Frame> frames;
    bool pinned = false;
  };

  void seeTaskEnd(const format::EventHead& end);
  void seeWholeTensor(const format::TensorHead& tensor, bool isInArena);
  void forgetEvictedSegments();
  std::vector<const Frame*> keptFrames() const;

  Os& os_;
  const Config& config_;
  std::map<uint64_t, Task> tasks_;
  std::vector<Frame> pinned_;
  size_t noteBytes_ = 0;
  Frame pending_;  // the head of a tensor whose pieces are still coming, with their statistics so far
  bool sawNaN_ = false;
  bool sawInf_ = false;
  bool changed_ = false;

  struct SegmentStart {
    uint64_t position;
    uint64_t tensorsBefore;
  };
  std::deque<SegmentStart> segments_;
  uint64_t tensorsBegun_ = 0;
};

}  // namespace tensordump
