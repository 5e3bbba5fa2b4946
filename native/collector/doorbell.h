#pragma once

#include <condition_variable>
#include <mutex>

#include "collector/config.h"
#include "os/pulse.h"

namespace tensordump {

// The longest that an idle thread sleeps. Nothing depends on a ring being heard, except speed.
inline constexpr Milliseconds kIdleSleep{250};

// Wakes one thread. A ring while it is awake ends its next wait at once.
class Doorbell {
 public:
  void ring() {
    {
      const std::lock_guard lock(mutex_);
      rung_ = true;
    }
    signal_.notify_one();
  }

  // False if the time ran out.
  bool wait(Clock::duration time) {
    Pulse::setIdle(true);
    std::unique_lock lock(mutex_);
    const bool rung = signal_.wait_for(lock, time, [&] { return rung_; });
    rung_ = false;
    Pulse::setIdle(false);
    return rung;
  }

 private:
  std::mutex mutex_;
  std::condition_variable signal_;
  bool rung_ = false;  // guarded by mutex_
};

}  // namespace tensordump
