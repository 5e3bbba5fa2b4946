#include "collector/eviction.h"
#include "collector/hang_watch.h"
#include "collector/threads.h"

namespace tensordump {
namespace {

constexpr Milliseconds kBusyTick{20};

class Mgmt {
 public:
  explicit Mgmt(Shared& shared)
      : shared_(shared), os_(*shared.os), config_(shared.config), hangs_(config_.hangWarning) {}

  void run() {
    guarded([&] { setUp(); });
    shared_.ready.store(true);
    shared_.wakeCallers();
    while (!shared_.started.load() || !shared_.isQuiet() || !shared_.watchdog.isOver(ThreadId::Poll) ||
           !shared_.watchdog.isOver(ThreadId::Writer)) {
      const bool isBusy = tick();
      if (warmUp()) continue;
      shared_.mgmtBell.wait(isBusy ? std::min<Clock::duration>(kBusyTick, idleTick()) : idleTick());
    }
    if (shared_.state) tearDown();
  }

 private:
  // A fault fails the dump, but this thread goes on: it still has tasks to watch and files to close.
  template <typename Work>
  void guarded(Work work) {
    try {
      work();
    } catch (const std::exception& error) {
      shared_.fail(error.what());
    }
  }

  Clock::duration idleTick() const {
    const Clock::duration tick = std::min<Clock::duration>(kIdleSleep, shared_.watchdog.interval());
    if (config_.hangWarning.count() == 0) return tick;
    return std::clamp<Clock::duration>(config_.hangWarning / 8, Milliseconds(1), tick);
  }

  void setUp() {
    makePrivateFolder(os_, config_.runFolder);
    File(os_, config_.runFolder + "/.gitignore", OpenMode::Create).write(std::as_bytes(std::span("*\n", 2)), 0);
    makePrivateFolder(os_, config_.streamFolder());
    shared_.state = StateFile(os_, config_);
    {
      const std::lock_guard lock(shared_.mutex);
      shared_.stateIsOpen = true;
    }
    guarded([&] { makeArena(); });
    shared_.state.publish(config_, shared_.arena.isFile() ? shared_.arena.capacity() : 0);
    if (!shared_.failed.load()) watchSpace();
  }

  void makeArena() {
    const Volume volume = shared_.state.volume();
    if (!volume.mappable) {
      shared_.say(config_.runFolder +
                  " is on a network or FUSE mount, so the buffer is plain memory: a killed process" +
                  " loses its last moments, and maxBytes holds for each process. A local dir has neither limit.");
    }
    shared_.budget = Budget(os_, config_, volume);
    shared_.arena = Arena(os_, config_, volume);
    shared_.warmEnd.store(shared_.arena.warmEnd());
  }

  // False if there was nothing to do.
  bool warmUp() {
    if (shared_.warmEnd.load() == UINT64_MAX || shared_.failed.load() || shared_.isQuiet()) return false;
    guarded([&] { shared_.arena.warmUp(); });
    shared_.warmEnd.store(shared_.arena.warmEnd());
    shared_.wakeCallers();
    return true;
  }

  // True if the producer is at work.
  bool tick() {
    shared_.watch();
    if (!shared_.state) return false;
    if (const std::string hang = hangs_.look(*shared_.state); !hang.empty()) shared_.say(hang);

    const uint64_t head = shared_.state->head.load(std::memory_order_relaxed);
    const uint64_t advance = head - std::exchange(lastHead_, head);
    guarded([&] {
      if (!shared_.failed.load()) {
        watchSpace();
        prepareSegment(head);
        // The kernel write-protects the pages that it has written back. Their faults are taken here, not in `record`.
        const uint64_t ahead = std::min(4 * advance + 2 * MiB, shared_.arena.capacity());
        if (advance > 0 && !shared_.closing.load()) shared_.arena.prefault(head, head + ahead);
      }
      shared_.state.save();
    });
    return advance > 0 || shared_.closing.load();
  }

  void watchSpace() {
    constexpr uint64_t kMostReserve = 4'000'000'000;
    const uint64_t stored = shared_.state->stored.load(std::memory_order_relaxed);
    const Volume volume = shared_.state.volume();
    if (volume.totalBytes == 0) return;
    const uint64_t reserve = std::min(volume.totalBytes / 20, kMostReserve);
    const auto above = [&](uint64_t floor) { return volume.freeBytes - std::min(volume.freeBytes, floor); };
    shared_.valuesEnd.store(stored + above(reserve), std::memory_order_relaxed);
    // Frames without values take their size a second time in the index.
    shared_.recordingEnd.store(stored + above(reserve) + (above(reserve / 2) - above(reserve)) / 2,
                               std::memory_order_relaxed);
  }

  void prepareSegment(uint64_t head) {
    const uint64_t segmentBytes = config_.segmentBytes();
    // A short run never needs a second one.
    if (nextStart_ > head + segmentBytes / 2) return;
    {
      const std::lock_guard lock(shared_.mutex);
      if (shared_.nextSegment) return;
    }
    if (config_.keepLastBytes > 0) {
      const uint64_t spareFrom = nextStart_ - std::min(nextStart_, 2 * segmentBytes);
      evict(os_, config_, config_.keepLastBytes - config_.evictionRoom(), spareFrom);
    }
    Segment segment(os_, config_, nextStart_);
    nextStart_ += segmentBytes;
    {
      const std::lock_guard lock(shared_.mutex);
      shared_.nextSegment = std::move(segment);
    }
    shared_.writerBell.ring();
  }

  void tearDown() {
    // A thread that is stuck may wake up, so what it uses is left for the last owner to release.
    const bool isAlone =
        shared_.watchdog.pulse(ThreadId::Poll).exited && shared_.watchdog.pulse(ThreadId::Writer).exited;
    guarded([&] { tidyUp(isAlone); });
    guarded([&] { storeOutcome(); });
    {
      const std::lock_guard lock(shared_.mutex);
      shared_.stateIsOpen = false;
    }
    if (!isAlone) return;
    shared_.arena = {};
    shared_.budget = {};
    shared_.state = {};
  }

  void tidyUp(bool isAlone) {
    std::optional<Segment> unused;
    {
      const std::lock_guard lock(shared_.mutex);
      std::swap(unused, shared_.nextSegment);
    }
    // After a failure the arena stays: it holds what the segments lack.
    if (!shared_.failed.load()) {
      shared_.arena.removeFile();
      if (unused) unused->discard(os_);
      if (shared_.keeper) evict(os_, config_, config_.keepLastBytes, UINT64_MAX);
    }
    if (shared_.keeper && isAlone) shared_.overwritten.store(shared_.keeper->countOverwritten());
  }

  void storeOutcome() {
    {
      const std::lock_guard lock(shared_.mutex);
      const bool failed = shared_.failed.load();
      shared_.state.setStatus(failed ? format::Status::Failed : shared_.status,
                              failed ? shared_.failure : shared_.reason);
    }
    std::string bytes = shared_.state.finish();
    if (!shared_.failed.load() && shared_.syncsAtEnd.load()) shared_.state.sync();
    const std::lock_guard lock(shared_.mutex);
    shared_.finalState = std::move(bytes);
  }

  Shared& shared_;
  Os& os_;
  const Config& config_;
  HangWatch hangs_;
  uint64_t lastHead_ = 0;
  uint64_t nextStart_ = 0;
};

}  // namespace

void runMgmt(Shared& shared) { Mgmt(shared).run(); }

}  // namespace tensordump
