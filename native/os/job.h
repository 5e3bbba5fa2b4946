#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <thread>

#include "os/pulse.h"

namespace tensordump {

// Work on the disk that nothing depends on. It has a thread of its own, so that a disk that hangs holds nobody.
// The work must own all that it touches. If it throws, or no thread is to be had, it is left undone.
class Job {
 public:
  Job(const char* name, std::function<void()> work);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { finish({}); }

  bool isOver() const { return endsWithin({}); }
  // Waits for the work, and leaves it behind if it makes no progress for this long. False if it was left.
  bool finish(std::chrono::milliseconds patience);

 private:
  bool endsWithin(std::chrono::microseconds time) const;

  const std::shared_ptr<Pulse> pulse_ = std::make_shared<Pulse>();
  std::future<void> end_;
  std::thread thread_;
};

}  // namespace tensordump
