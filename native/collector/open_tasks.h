#pragma once

#include <vector>

#include "format/words.h"

namespace tensordump {

// The producer's side of the task slots in the state file. They name the unfinished tasks to mgmt and, after a kill,
// to the reader, even when no frame could be written for them.
class OpenTasks {
 public:
  explicit OpenTasks(format::State& state) : slots_(state.tasks) {
    for (size_t slot = slots_.size(); slot-- > 0;) free_.push_back(slot);
  }

  size_t add(uint64_t id, uint32_t step, std::string_view name) {
    const size_t index = takeSlot();
    format::TaskSlot& slot = slots_[index];
    slot.id.store(0, std::memory_order_release);
    slot.step.store(step, std::memory_order_release);
    format::storeText(slot.name, name);
    slot.id.store(id, std::memory_order_release);
    return index;
  }

  void remove(uint64_t id, size_t index) {
    if (slots_[index].id.load(std::memory_order_relaxed) != id) return;
    slots_[index].id.store(0, std::memory_order_release);
    free_.push_back(index);
  }

 private:
  // With every slot in use, one half keeps the oldest tasks and the other goes to the newest in turn.
  size_t takeSlot() {
    const size_t half = slots_.size() / 2;
    if (free_.empty()) return half + stolen_++ % half;
    const size_t index = free_.back();
    free_.pop_back();
    return index;
  }

  std::span<format::TaskSlot> slots_;
  std::vector<size_t> free_;
  size_t stolen_ = 0;
};

}  // namespace tensordump
