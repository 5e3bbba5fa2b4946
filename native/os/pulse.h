#pragma once

#include <atomic>
#include <cstdint>

namespace tensordump {

// Shows the watchdog that a thread is getting somewhere. Only that thread writes it.
struct Pulse {
  std::atomic<uint64_t> beats{0};  // goes up when a system call or a piece of work ends
  std::atomic<bool> idle{true};    // true while the thread waits for work, or has not started
  std::atomic<bool> exited{false};

  static inline thread_local Pulse* current = nullptr;

  static void beat() {
    if (current != nullptr) current->beats.fetch_add(1, std::memory_order_relaxed);
  }

  static void setIdle(bool idle) {
    beat();
    if (current != nullptr) current->idle.store(idle, std::memory_order_relaxed);
  }
};

}  // namespace tensordump
