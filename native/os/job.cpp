#include "os/job.h"

#include <system_error>
#include <utility>

#include "os/thread.h"

namespace tensordump {

Job::Job(const char* name, std::function<void()> work) {
  const auto task = std::make_shared<std::packaged_task<void()>>(std::move(work));
  end_ = task->get_future();
  try {
    thread_ = startBackgroundThread(name, [task, pulse = pulse_] {
      Pulse::current = pulse.get();
      (*task)();
      Pulse::current = nullptr;
    });
  } catch (const std::system_error&) {
    return;
  }
}

bool Job::endsWithin(std::chrono::microseconds time) const {
  return !thread_.joinable() || end_.wait_for(time) == std::future_status::ready;
}

bool Job::finish(std::chrono::milliseconds patience) {
  // In short looks, so that a time in which the whole process was stopped counts as only one.
  constexpr int kLooks = 8;
  uint64_t beats = pulse_->beats.load();
  for (int silent = 0; silent < kLooks && !endsWithin(std::chrono::microseconds(patience) / kLooks);) {
    Pulse::beat();
    const uint64_t before = std::exchange(beats, pulse_->beats.load());
    silent = beats == before ? silent + 1 : 0;
  }
  const bool hasEnded = isOver();
  if (thread_.joinable()) hasEnded ? thread_.join() : thread_.detach();
  return hasEnded;
}

}  // namespace tensordump
