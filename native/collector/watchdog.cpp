#include "collector/watchdog.h"

namespace tensordump {

bool Watchdog::look() {
  const std::lock_guard lock(mutex_);
  const auto now = Clock::now();
  // A long gap between looks means that the whole process was stopped, by Ctrl-Z or a debugger. That is no stall.
  const auto elapsed = std::min(now - lastLook_, 4 * interval());
  lastLook_ = now;
  // The disk that holds one thread is likely to hold the next, which must not get a whole timeout of its own.
  const auto limit = anyStuck_ ? std::min<Clock::duration>(timeout_, Milliseconds(200)) : timeout_;

  for (Watched& thread : threads_) {
    const uint64_t beats = thread.pulse.beats.load(std::memory_order_relaxed);
    const bool silent = beats == thread.beatsSeen && !thread.pulse.idle.load(std::memory_order_relaxed);
    thread.beatsSeen = beats;
    thread.silence = silent ? thread.silence + elapsed : Clock::duration::zero();
    if (thread.silence >= limit) thread.stuck = anyStuck_ = true;
  }
  return anyStuck_;
}

bool Watchdog::isOver(ThreadId id) {
  const std::lock_guard lock(mutex_);
  const Watched& thread = threads_[static_cast<size_t>(id)];
  return thread.stuck || thread.pulse.exited.load();
}

}  // namespace tensordump
