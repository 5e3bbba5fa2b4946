#pragma once

#include <mutex>
#include <string>
#include <utility>

#include "collector/config.h"

namespace tensordump {

// Notices that the dumps of a process grow fast. They are counted together, as a server may open one for each request.
class GrowthWatch {
 public:
  // Never destroyed, as workers may still be running while the process exits.
  static GrowthWatch& ofProcess() {
    static auto* const watch = new GrowthWatch;
    return *watch;
  }

  // Counts what a collector with no size limit has recorded. Returns the advice, at most once, or else nothing.
  std::string add(uint64_t bytes, Clock::time_point now) {
    constexpr uint64_t kStepBytes = 250'000'000;
    constexpr double kFastBytesASecond = 1e6;
    const std::lock_guard lock(mutex_);
    if (hasAdvised_ || bytes == 0) return {};
    if (bytes_ == 0) since_ = now - Milliseconds(20);
    bytes_ += bytes;
    if (bytes_ < kStepBytes) return {};
    const auto counted = static_cast<double>(std::exchange(bytes_, 0));
    const double rate = counted / std::chrono::duration<double>(now - since_).count();
    if (rate < kFastBytesASecond) return {};
    hasAdvised_ = true;
    return "the dump is growing by " + std::to_string(static_cast<uint64_t>(rate / 1e6)) +
           " MB a second, with no limit. Bound it with --keep-last 2GB or --max-bytes 2GB, or record less with" +
           " --every 100 or --dump-tensor=stats (in code: keepLastBytes, maxBytes, every, level)." +
           " \"tensordump clean\" removes old runs.";
  }

  // For a dump that is being removed.
  void forget(uint64_t bytes) {
    const std::lock_guard lock(mutex_);
    bytes_ -= std::min(bytes_, bytes);
  }

 private:
  std::mutex mutex_;
  // Guarded by mutex_.
  uint64_t bytes_ = 0;  // recorded since `since_`
  Clock::time_point since_;
  bool hasAdvised_ = false;
};

}  // namespace tensordump
