#include "collector/collector.h"

#include "collector/threads.h"
#include "format/words.h"
#include "os/thread.h"

namespace tensordump {

namespace {

// Lets a call into the producer, unless finalize has begun. Finalize waits for one that is inside.
template <typename Work>
void produce(Shared& shared, Work work) {
  // Turned away before it raises its flag, or a busy caller could keep finalize waiting.
  if (shared.closing.load(std::memory_order_relaxed)) return;
  const auto leave = [](Shared* entered) { entered->producing.store(false, std::memory_order_release); };
  const std::unique_ptr<Shared, decltype(leave)> inside(&shared, leave);
  shared.producing.store(true);
  if (!shared.closing.load()) work();
}

}  // namespace

TensorDumpCollector::TensorDumpCollector(std::shared_ptr<Os> os, Config config)
    : shared_(std::make_shared<Shared>(std::move(os), std::move(config))) {
  // Even the files are made on a thread, so that a disk that hangs cannot hold the caller.
  start(ThreadId::Mgmt, "tensordump-mgmt", runMgmt);
  shared_->await([&] { return shared_->ready.load() || shared_->watchdog.isOver(ThreadId::Mgmt); });
  shared_->watch();

  if (shared_->ready.load() && shared_->state) producer_.emplace(*shared_);
  start(ThreadId::Poll, "tensordump-poll", runPoll);
  start(ThreadId::Writer, "tensordump-disk", runWriter);
  shared_->started.store(true);
}

void TensorDumpCollector::start(ThreadId id, const char* name, void (*body)(Shared&)) {
  const auto exit = [id](Shared& shared) {
    Pulse::setIdle(true);
    shared.watchdog.pulse(id).exited.store(true);
    shared.wakeThreads();
    shared.wakeCallers();
  };
  if (shared_->failed.load()) return exit(*shared_);
  try {
    threads_[static_cast<size_t>(id)] = startBackgroundThread(name, [shared = shared_, id, body, exit] {
      Pulse::current = &shared->watchdog.pulse(id);
      Pulse::setIdle(false);
      try {
        body(*shared);
      } catch (const std::exception& error) {
        shared->fail(error.what());
      }
      exit(*shared);
      Pulse::current = nullptr;
    });
  } catch (const std::system_error& error) {
    shared_->fail(std::string("cannot start a thread: ") + error.what());
    exit(*shared_);
  }
}

Recorded TensorDumpCollector::record(const Tensor& tensor) {
  Recorded result;
  produce(*shared_, [&] {
    format::increment(offered_);
    if (producer_) result = producer_->record(tensor);
    if (result.taken) format::increment(recorded_);
  });
  return result;
}

TaskToken TensorDumpCollector::beginTask(uint64_t id, uint32_t step, const Label& label, const format::Links& links) {
  TaskToken token;
  if (producer_) produce(*shared_, [&] { token = producer_->beginTask(id, step, label, links); });
  return token;
}

void TensorDumpCollector::endTask(uint64_t id, TaskToken token, uint8_t endFlags, std::string_view error) {
  if (producer_) produce(*shared_, [&] { producer_->endTask(id, token, endFlags, error); });
}

void TensorDumpCollector::remark(format::Kind kind, uint64_t count, std::string_view text) {
  produce(*shared_, [&] {
    if (!producer_ || !producer_->remark(kind, count, text)) format::increment(offered_, count);
  });
}

std::optional<uint64_t> TensorDumpCollector::hold(const Tensor& tensor) {
  std::optional<uint64_t> offset;
  if (producer_) produce(*shared_, [&] { offset = producer_->held().hold(tensor); });
  return offset;
}

HeldTask TensorDumpCollector::holdTask(uint64_t id, uint32_t step, const Label& label, const format::Links& links) {
  HeldTask task;
  if (producer_) produce(*shared_, [&] { task = producer_->holdTask(id, step, label, links); });
  return task;
}

void TensorDumpCollector::copyHeld(uint64_t offset, std::span<std::byte> out) {
  produce(*shared_, [&] { std::ranges::copy(producer_->held().valuesAt(offset).first(out.size()), out.begin()); });
}

void TensorDumpCollector::release(uint64_t offset) {
  produce(*shared_, [&] { producer_->held().release(offset); });
}

void TensorDumpCollector::countStep(format::StepCount count) {
  if (producer_) produce(*shared_, [&] { producer_->countStep(count); });
}

void TensorDumpCollector::setWaiting(uint64_t tensors) {
  if (producer_) produce(*shared_, [&] { producer_->setWaiting(tensors); });
}

uint64_t TensorDumpCollector::requestFlush() {
  const uint64_t request = ++shared_->flushesAsked;
  shared_->pollBell.ring();
  shared_->writerBell.ring();
  return request;
}

bool TensorDumpCollector::flushIsOver(uint64_t request) const {
  return shared_->flushesDone.load() >= request || shared_->failed.load() || threadsAreOver();
}

bool TensorDumpCollector::isFlushed(uint64_t request) {
  shared_->watch();
  return flushIsOver(request);
}

void TensorDumpCollector::flush() {
  const uint64_t request = requestFlush();
  shared_->await([&] { return flushIsOver(request); });
}

bool TensorDumpCollector::requestFinalize(format::Status status, std::string_view reason) {
  {
    const std::lock_guard lock(shared_->mutex);
    if (shared_->closing.load()) return false;
    shared_->status = status;
    shared_->reason = reason;
    shared_->closing.store(true);
  }
  shared_->wakeThreads();
  return true;
}

void TensorDumpCollector::requestDiscard() {
  {
    const std::lock_guard lock(shared_->mutex);
    if (shared_->closing.load()) return;
    shared_->syncsAtEnd.store(false);
    shared_->discarded.store(true);
    // If the process dies before the files have gone, they must not say that it died in this run.
    if (shared_->stateIsOpen && !shared_->failed.load()) shared_->state.setStatus(format::Status::Complete, {});
  }
  requestFinalize(format::Status::Complete, {});
}

FinalState TensorDumpCollector::finalState() const {
  const std::lock_guard lock(shared_->mutex);
  return {shared_->os, shared_->config.statePath(), shared_->finalState, shared_->config.stallTimeout};
}

bool TensorDumpCollector::threadsAreOver() const {
  return std::ranges::all_of(kThreadIds, [&](ThreadId id) { return shared_->watchdog.isOver(id); });
}

bool TensorDumpCollector::canFinalizeAtOnce() {
  shared_->watch();
  return threadsAreOver();
}

Summary TensorDumpCollector::finalize(format::Status status, std::string_view reason) {
  requestFinalize(status, reason);
  const std::lock_guard finalizing(finalizeMutex_);
  if (summary_) return *summary_;

  shared_->await([&] { return threadsAreOver() && shared_->isQuiet(); });
  const bool stalled = shared_->watch();
  for (const ThreadId id : kThreadIds) {
    std::thread& thread = threads_[static_cast<size_t>(id)];
    if (!thread.joinable()) continue;
    // A thread that is stuck in a system call cannot be joined. It co-owns all that it touches.
    if (shared_->watchdog.pulse(id).exited.load()) {
      thread.join();
    } else {
      thread.detach();
    }
  }

  const std::lock_guard lock(shared_->mutex);
  summary_ = {shared_->failed.load() ? format::Status::Failed : shared_->status,
              recorded_.load(),
              offered_.load() - recorded_.load(),
              shared_->overwritten.load(),
              shared_->failure,
              stalled};
  return *summary_;
}

}  // namespace tensordump
