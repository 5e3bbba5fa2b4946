#pragma once

#include "collector/held_frames.h"
#include "collector/nan_trail.h"
#include "collector/open_tasks.h"
#include "collector/repeats.h"
#include "collector/ring.h"
#include "collector/scanner.h"

namespace tensordump {

struct Recorded {
  bool taken = false;
  bool sawNaN = false;  // in a value of the program's, and only with Config::watchForNaN
};

struct TaskToken {
  uint32_t slot = 0;
  bool hasFrame = false;
};

struct HeldTask {
  TaskToken token;
  std::optional<uint64_t> offset;  // of its TaskBegin among the held frames
};

// Runs on the calling thread: decides what is taken, and turns it into frames.
class Producer {
 public:
  explicit Producer(Shared& shared);

  Recorded record(const Tensor& tensor);
  TaskToken beginTask(uint64_t id, uint32_t step, const Label& label, const format::Links& links);
  void endTask(uint64_t id, TaskToken token, uint8_t endFlags, std::string_view error);
  // A frame that has only a text. False if it was refused, and the tensors of a Skip then count as dropped.
  bool remark(format::Kind kind, uint64_t count, std::string_view text);
  // Of the program's own NaNs, and only with Config::watchForNaN.
  const NaNTrail& trail() const { return trail_; }

  // These three are for level `watch`. A held task is named if it hangs, and is ended by `endTask`.
  HeldFrames& held() { return held_; }
  HeldTask holdTask(uint64_t id, uint32_t step, const Label& label, const format::Links& links);
  void countStep(format::StepCount count);
  // These count as offered until they are taken off again, so that a kill leaves them counted as dropped.
  void setWaiting(uint64_t tensors);

 private:
  // Under `drop`, the arena's last stretch is kept for the small frames that explain the rest.
  enum class Priority { Normal, Reserved };

  format::DropReason store(const Tensor& tensor, std::optional<Stats>& stats);
  bool mayKeepValues(const Tensor& tensor, uint32_t headBytes, uint64_t bytes);
  format::DropReason admit(uint32_t headBytes, Ring::Payload payload, Priority priority, uint64_t prepaid = 0);
  bool writeValues(const Tensor& tensor, format::Header* frame, uint64_t bytes);
  bool writeEvent(const Event& event);
  void noteDrop(format::DropReason reason);
  format::DropReason markDrops();

  Shared& shared_;
  format::State& state_;
  const Ring::Patience patience_;
  const uint64_t largestKept_;
  Ring ring_;
  OpenTasks tasks_;
  HeldFrames held_;
  Repeats repeats_;
  Scanner scanner_;
  NaNTrail trail_;
  uint64_t waiting_ = 0;
  bool hasUnmarkedDrops_ = false;
  bool diskIsLow_ = false;
  bool saidTooLarge_ = false;
};

}  // namespace tensordump
