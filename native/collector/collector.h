#pragma once

#include <array>
#include <memory>
#include <optional>
#include <thread>

#include "collector/producer.h"

namespace tensordump {

struct Summary {
  format::Status status = format::Status::Open;
  uint64_t recorded = 0;
  uint64_t dropped = 0;
  uint64_t overwritten = 0;
  std::string error;
  bool stalled = false;  // a thread was found stuck
};

// Records one stream of a dump. One thread at a time may record; any may flush and finalize.
// A storage fault never throws, and no call waits longer than the stall timeout for a thread that makes no progress.
class TensorDumpCollector {
 public:
  TensorDumpCollector(std::shared_ptr<Os> os, Config config);
  TensorDumpCollector(const TensorDumpCollector&) = delete;
  TensorDumpCollector& operator=(const TensorDumpCollector&) = delete;
  ~TensorDumpCollector() { finalize(format::Status::Aborted); }

  Recorded record(const Tensor& tensor);
  // Ids are the caller's: above 0, and rising.
  TaskToken beginTask(uint64_t id, uint32_t step, const Label& label, const format::Links& links = {});
  void endTask(uint64_t id, TaskToken token, uint8_t endFlags, std::string_view error);
  void remark(format::Kind kind, uint64_t count, std::string_view text);
  bool nanMatters() const { return producer_ && producer_->trail().matters(); }
  bool isNaNUnread(uint64_t sequence) const { return producer_ && producer_->trail().isUnread(sequence); }

  // For level `watch`. HeldFrames and Producer say what they do.
  std::optional<uint64_t> hold(const Tensor& tensor);
  HeldTask holdTask(uint64_t id, uint32_t step, const Label& label, const format::Links& links);
  void copyHeld(uint64_t offset, std::span<std::byte> out);
  void release(uint64_t offset);
  void countStep(format::StepCount count);

  // How many tensors wait to be recorded, such as for their values to come back from a GPU.
  void setWaiting(uint64_t tensors);

  // Syncs all that was recorded to the device.
  void flush();
  // The one way out. Drains the arena, joins the threads and closes the files, whatever happened before.
  // The first call's status counts, and every call gets the same summary.
  Summary finalize(format::Status status, std::string_view reason = {});

  // After a finalize that did not fail.
  FinalState finalState() const;

  // For a dump that is about to be removed.
  void skipFinalSync() { shared_->syncsAtEnd.store(false); }

  // Flush and finalize for a caller that must not block: it asks, and then checks from time to time.
  uint64_t requestFlush();
  bool isFlushed(uint64_t request);
  bool requestFinalize(format::Status status, std::string_view reason);  // false if another call came first
  bool canFinalizeAtOnce();
  // Asks to finalize a run that is this collector's alone, and to remove it. Does nothing if finalize has begun.
  void requestDiscard();

 private:
  void start(ThreadId id, const char* name, void (*body)(Shared&));
  bool threadsAreOver() const;
  bool flushIsOver(uint64_t request) const;

  const std::shared_ptr<Shared> shared_;
  std::optional<Producer> producer_;  // absent if the files could not be made
  // From the producer to finalize, which may outlive the state file.
  std::atomic<uint64_t> offered_{0};
  std::atomic<uint64_t> recorded_{0};

  std::mutex finalizeMutex_;
  // Guarded by finalizeMutex_.
  std::array<std::thread, kThreadIds.size()> threads_;
  std::optional<Summary> summary_;
};

}  // namespace tensordump
