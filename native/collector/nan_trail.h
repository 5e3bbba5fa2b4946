#pragma once

#include <map>
#include <set>
#include <vector>

#include "format/frame.h"

namespace tensordump {

// Follows NaNs along the edges of a stream as it is recorded, to tell whether a guard has discarded them all.
class NaNTrail {
 public:
  void beginTask(uint64_t id, const format::Links& links);
  // Takes the tensors that hold a NaN.
  void addTensor(uint64_t sequence, uint64_t task, format::Role role, bool replayed);
  void endTask(uint64_t id);

  // Whether an open task was given a NaN or has made one.
  bool isOnTrail(uint64_t task) const { return tasks_.contains(task); }
  // Whether a NaN has reached a result, has been swallowed, or has yet to be read.
  bool isLive() const { return matters_ || !unread_.empty(); }

 private:
  struct Task {
    std::vector<uint64_t> copies;    // its own inputs that hold a NaN
    std::vector<uint64_t> lookedAt;  // sources that count as read only if it passes their NaN on
    bool madeNaN = false;
  };

  std::map<uint64_t, Task> tasks_;  // the open ones that were given a NaN or made one
  std::set<uint64_t> holders_;      // the latest tensors with a NaN, by their sequence numbers
  std::set<uint64_t> unread_;
  bool matters_ = false;
  // A task's inputs come right after its start. Unless it has tasks inside it, so do its outputs.
  uint64_t newest_ = 0;
  format::TaskTraits newestTraits_;
};

}  // namespace tensordump
