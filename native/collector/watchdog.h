#pragma once

#include <array>
#include <mutex>

#include "collector/config.h"
#include "os/pulse.h"

namespace tensordump {

enum class ThreadId : uint8_t { Mgmt, Poll, Writer };
inline constexpr std::array kThreadIds = {ThreadId::Mgmt, ThreadId::Poll, ThreadId::Writer};

// Tells a thread that is stuck from one that is slow. Whoever waits for a thread calls `look` as it waits.
class Watchdog {
 public:
  explicit Watchdog(Milliseconds timeout) : timeout_(timeout) {}

  Pulse& pulse(ThreadId id) { return threads_[static_cast<size_t>(id)].pulse; }

  // How often to look.
  Clock::duration interval() const { return std::max<Clock::duration>(timeout_ / 16, Milliseconds(1)); }

  // True if any thread has been found stuck. That verdict is final.
  bool look();

  // Whether there is no more point in waiting for the thread: it has exited, or is stuck.
  bool isOver(ThreadId id);

 private:
  struct Watched {
    Pulse pulse;
    // Guarded by mutex_.
    uint64_t beatsSeen = 0;
    Clock::duration silence{};
    bool stuck = false;
  };

  const Clock::duration timeout_;
  std::array<Watched, kThreadIds.size()> threads_;
  std::mutex mutex_;
  // Guarded by mutex_.
  Clock::time_point lastLook_ = Clock::now();
  bool anyStuck_ = false;
};

}  // namespace tensordump
