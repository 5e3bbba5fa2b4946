#pragma once

#include <array>
#include <string>
#include <utility>

#include "collector/doorbell.h"
#include "format/words.h"

namespace tensordump {

// Finds the tasks that have been open too long. It reads only the task slots, so it works while JavaScript is blocked.
class HangWatch {
 public:
  explicit HangWatch(Milliseconds limit) : limit_(limit) {}

  // A message about the tasks that have passed the limit since the last look, or nothing.
  std::string look(const format::State& state) {
    constexpr size_t kMostNamed = 5;
    if (limit_.count() == 0) return {};
    // A long gap between looks means that the whole process was stopped, by Ctrl-Z or a debugger, and does not count.
    const auto previous = std::exchange(lastLook_, Clock::now());
    running_ += std::min<Clock::duration>(lastLook_ - previous, 4 * kIdleSleep);
    std::string names;
    size_t count = 0;
    for (size_t i = 0; i < seen_.size(); i++) {
      const format::TaskSlot& slot = state.tasks[i];
      const uint64_t id = slot.id.load(std::memory_order_acquire);
      if (id != seen_[i].id) seen_[i] = {id, running_, false};
      if (id == 0 || seen_[i].named || running_ - seen_[i].since < limit_) continue;

      const std::string name = format::loadText(slot.name) + "\" (step " + std::to_string(slot.step.load()) + ")";
      if (slot.id.load(std::memory_order_acquire) != id) continue;
      seen_[i].named = true;
      if (count++ < kMostNamed) names.append(names.empty() ? "\"" : ", \"").append(name);
    }
    if (count == 0) return {};
    if (count > kMostNamed) names += " and " + std::to_string(count - kMostNamed) + " more";
    const auto time = limit_.count() % 1000 == 0 ? std::to_string(limit_.count() / 1000) + " s"
                                                 : std::to_string(limit_.count()) + " ms";
    return (count == 1 ? "the task " + names + " has" : "the tasks " + names + " have") + " been open for " + time;
  }

 private:
  struct Seen {
    uint64_t id = 0;
    Clock::duration since{};
    bool named = false;
  };

  const Milliseconds limit_;
  Clock::time_point lastLook_ = Clock::now();
  Clock::duration running_{};
  std::array<Seen, format::kTaskSlots> seen_;
};

}  // namespace tensordump
