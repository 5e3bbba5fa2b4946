#pragma once

#include <array>
#include <string>

#include "collector/config.h"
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
    const auto now = Clock::now();
    std::string names;
    size_t count = 0;
    for (size_t i = 0; i < seen_.size(); i++) {
      const format::TaskSlot& slot = state.tasks[i];
      const uint64_t id = slot.id.load(std::memory_order_acquire);
      if (id != seen_[i].id) seen_[i] = {id, now, false};
      if (id == 0 || seen_[i].named || now - seen_[i].since < limit_) continue;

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
    Clock::time_point since;
    bool named = false;
  };

  const Milliseconds limit_;
  std::array<Seen, format::kTaskSlots> seen_;
};

}  // namespace tensordump
