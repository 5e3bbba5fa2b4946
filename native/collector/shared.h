#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>

#include "collector/arena.h"
#include "collector/budget.h"
#include "collector/doorbell.h"
#include "collector/kept_frames.h"
#include "collector/segment.h"
#include "collector/state_file.h"
#include "collector/watchdog.h"

namespace tensordump {

// What the collector and its three threads have in common. They co-own it, so a thread that has to be left stuck in a
// system call finds it still there if that call ever returns.
struct Shared {
  Shared(std::shared_ptr<Os> os, Config config)
      : os(std::move(os)), config(std::move(config)), watchdog(this->config.stallTimeout) {
    if (this->config.keepLastBytes > 0) kept.emplace(*this->os, this->config);
  }

  const std::shared_ptr<Os> os;
  const Config config;
  Watchdog watchdog;
  Doorbell mgmtBell, pollBell, writerBell;

  // Mgmt makes these before it sets `ready`, and lets them go once no other thread can touch them.
  StateFile state;
  Arena arena;
  Arena held;  // only with Config::holdsSteps. It grows as the arena does, but is no ring: see HeldFrames
  Budget budget;

  std::optional<KeptFrames> kept;  // the writer's, and mgmt's once the writer has exited

  std::atomic<bool> ready{false};    // from mgmt to the constructor: the four above are there
  std::atomic<bool> started{false};  // from the constructor to mgmt: poll and the writer run, or never will
  std::atomic<bool> failed{false};   // from anyone to all: `failure` is set, and nothing more is stored

  // Each side sets its own flag and then reads the other's, so no call can be inside once both have looked.
  alignas(64) std::atomic<bool> producing{false};  // from the producer to the threads: a call is under way
  std::atomic<bool> closing{false};                // from finalize to all: no new call gets in

  alignas(64) std::atomic<bool> pollDozes{false};  // from poll to the producer: its next look is far off
  std::atomic<uint64_t> arenaWanted{0};            // from the producer to mgmt: the size that it is to grow to
  std::atomic<uint64_t> heldWanted{0};             // the same for `held`
  std::atomic<bool> holdsFrames{false};  // from the producer to mgmt: `held` is not empty, so its file must stay
  // From mgmt and the writer to the producer: the positions at which the disk is down to its reserve, and to half of
  // it.
  std::atomic<uint64_t> valuesEnd{UINT64_MAX};
  std::atomic<uint64_t> recordingEnd{UINT64_MAX};
  std::atomic<uint64_t> otherArenaBytes{0};  // from mgmt to the writer: those of the run's other streams

  std::atomic<bool> syncsAtEnd{true};     // from the caller to the writer and mgmt
  std::atomic<bool> discarded{false};     // from the caller to the writer and mgmt: the run is to be removed
  std::atomic<uint64_t> flushesAsked{0};  // from callers to the writer
  std::atomic<uint64_t> flushesDone{0};   // from the writer to callers
  std::atomic<uint64_t> overwritten{0};   // from mgmt to finalize

  // Held from a write to a segment until `stored` has moved, so that nobody counts its bytes as used and as to come.
  std::mutex writeMutex;

  std::mutex mutex;
  // Guarded by mutex.
  bool stateIsOpen = false;  // `state` may be written to
  std::string failure;
  format::Status status = format::Status::Open;  // as finalize was first asked for
  std::string reason;
  std::string finalState;              // from mgmt: the state file as it was left
  std::optional<Segment> nextSegment;  // from mgmt to the writer

  // True once the producer has made its last frame.
  bool isQuiet() const { return closing.load() && !producing.load(); }
  // True while somebody waits for everything to be written, however little.
  bool isUrgent() const { return closing.load() || flushesAsked.load() > flushesDone.load(); }
  // True while mgmt has the arena to grow.
  bool isArenaWanted() const { return arena.isGrowing() && arena.size() < arenaWanted.load() && !failed.load(); }
  // How much the writer waits for, when nothing is urgent.
  uint64_t batchBytes() const { return std::min(arena.capacity() / 8, 2 * MiB); }

  // Keeps the first failure, says it once, and wakes everyone.
  void fail(const std::string& what);
  void failForFullDisk() { fail("the disk under " + config.runFolder + " is almost full"); }
  // Prints a line on standard error, with any control characters in it made harmless.
  void say(std::string_view message) const;
  // Fails the dump if a thread is stuck, and then returns true.
  bool watch();
  void wakeThreads();
  void wakeCallers();

  // Waits for something that the threads bring about. `done` must become true when they fail or are stuck.
  template <typename Condition>
  void await(Condition done) {
    for (;; watch()) {
      std::unique_lock lock(progressMutex_);
      if (progress_.wait_for(lock, watchdog.interval(), done)) return;
    }
  }

 private:
  std::mutex progressMutex_;
  std::condition_variable progress_;
};

}  // namespace tensordump
