#pragma once

#include <map>
#include <set>
#include <vector>

#include "format/frame.h"

namespace tensordump {

// Follows NaNs along the edges of a stream as it is recorded, to tell whether a guard has discarded them all.
// lib/analyze/check/fates.ts does the same afterwards, for each NaN apart.
class NaNTrail {
 public:
  void beginTask(uint64_t id, const format::Links& links);
  // Takes the tensors that hold a NaN.
  void addTensor(uint64_t sequence, uint64_t task, format::Role role, bool replayed);
  void endTask(uint64_t id, bool lacksOutputs);

  // Whether an open task was given a NaN or has made one.
  bool isOnTrail(uint64_t task) const { return tasks_.contains(task); }
  // Whether a NaN has reached a result, or has been swallowed.
  bool matters() const { return matters_; }
  bool isUnread(uint64_t sequence) const { return unread_.contains(sequence); }
  bool isLive() const { return matters_ || !unread_.empty(); }

 private:
  struct Task {
    format::NaNUse use = format::NaNUse::Computes;
    std::vector<uint64_t> sources;  // the earlier tensors with a NaN that it was given
    std::vector<uint64_t> copies;   // its own inputs with one
    bool madeNaN = false;
  };

  std::map<uint64_t, Task> tasks_;  // the open ones that were given a NaN or made one
  // The latest tensors with a NaN, by their sequence numbers, each with the newest task that has read it.
  std::map<uint64_t, uint64_t> readers_;
  std::set<uint64_t> unread_;
  bool matters_ = false;
  // A task's inputs come right after its start. So do the outputs of a replayed one.
  uint64_t newest_ = 0;
  format::TaskTraits newestTraits_;
};

}  // namespace tensordump
