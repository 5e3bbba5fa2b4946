#include <cerrno>

#include "collector/eviction.h"
#include "collector/growth_watch.h"
#include "collector/hang_watch.h"
#include "collector/room.h"
#include "collector/threads.h"

namespace tensordump {
namespace {

constexpr Milliseconds kBusyTick{20};
constexpr uint64_t kMostHeldBytes = 1024 * MiB;

class Mgmt {
 public:
  explicit Mgmt(Shared& shared)
      : shared_(shared),
        os_(*shared.os),
        config_(shared.config),
        hangs_(config_.hangWarning),
        neighbours_(shared.os, config_),
        room_(shared, neighbours_) {}

  void run() {
    guarded([&] { setUp(); });
    shared_.ready.store(true);
    shared_.wakeCallers();
    if (config_.foldsEarlierRuns && shared_.arena.isFile()) neighbours_.foldEarlierRuns();
    while (!shared_.started.load() || !shared_.isQuiet() || !shared_.watchdog.isOver(ThreadId::Poll) ||
           !shared_.watchdog.isOver(ThreadId::Writer)) {
      growArena();
      guarded([&] { growHeld(); });
      const bool isBusy = tick();
      if (hasArenaToGrow()) continue;
      shared_.mgmtBell.wait(isBusy ? std::min<Clock::duration>(kBusyTick, idleTick()) : idleTick());
    }
    if (!shared_.syncsAtEnd.load() && config_.limitBytes() == 0) GrowthWatch::ofProcess().forget(lastHead_);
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
    File(os_, config_.runFolder + "/.gitignore", OpenMode::Create)
        .write(std::as_bytes(std::span(kIgnoreEverything)), 0);
    makePrivateFolder(os_, config_.streamFolder());
    shared_.state = StateFile(os_, config_);
    {
      const std::lock_guard lock(shared_.mutex);
      shared_.stateIsOpen = true;
    }
    guarded([&] { makeArena(); });
    shared_.state.publish(config_, shared_.arena.isFile() ? shared_.arena.capacity() : 0);
    if (!shared_.failed.load()) room_.watch();
  }

  void makeArena() {
    const Volume volume = shared_.state.volume();
    if (!volume.mappable) {
      shared_.say(config_.runFolder +
                  " is on a network or FUSE mount, so the buffer is plain memory: a killed process" +
                  " loses its last moments, and maxBytes holds for each process. A local dir has neither limit.");
    }
    shared_.budget = Budget(os_, config_, volume);
    shared_.arena.open(os_, config_.arenaPath(), config_, volume, config_.bufferBytes);
    if (config_.holdsSteps) shared_.held.open(os_, config_.heldPath(), config_, volume, kMostHeldBytes);
    // A producer that may not wait needs every page at once.
    while (config_.onFull == OnFull::Drop && shared_.arena.isGrowing()) room_.growArena();
  }

  bool hasArenaToGrow() const { return shared_.isArenaWanted() && !shared_.isQuiet(); }

  // The producer may be waiting for this, so it comes before all other work, for as long as a tick.
  void growArena() {
    for (const auto end = Clock::now() + kBusyTick; hasArenaToGrow() && Clock::now() < end;) {
      guarded([&] { room_.growArena(); });
      // Poll may have held back. And an arena that has stopped short is written out in smaller batches.
      if (!shared_.arena.isGrowing()) shared_.wakeThreads();
      shared_.wakeCallers();
    }
  }

  void growHeld() const {
    Arena& held = shared_.held;
    const uint64_t wanted = format::roundUp(shared_.heldWanted.load(), kGranule);
    if (!held.isGrowing() || held.size() >= wanted || shared_.failed.load()) return;
    while (held.isGrowing() && held.size() < wanted) held.growTo(std::min(held.nextSize(), wanted));
    shared_.wakeCallers();
  }

  // True if the producer is at work.
  bool tick() {
    shared_.watch();
    if (!shared_.state) return false;
    if (const std::string hang = hangs_.look(*shared_.state); !hang.empty()) shared_.say(hang);

    const uint64_t head = shared_.state->head.load(std::memory_order_relaxed);
    const uint64_t advance = head - std::exchange(lastHead_, head);
    guarded([&] {
      if (config_.foldsOwnRun && shared_.arena.isFile() && neighbours_.isTimeToLook()) neighbours_.look();
      if (!shared_.failed.load()) {
        room_.watch();
        prepareSegment(head);
        if (advance > 0 && !shared_.closing.load()) prefaultAhead(head, advance);
        watchGrowth(advance);
      }
      shared_.state.save();
    });
    return advance > 0 || shared_.closing.load();
  }

  // The kernel write-protects the pages that it has written back. Their faults are taken here, not in `record`.
  void prefaultAhead(uint64_t head, uint64_t advance) const {
    const Arena& arena = shared_.arena;
    const uint64_t end = head + std::min(4 * advance + 2 * MiB, arena.capacity());
    if (!shared_.isArenaWanted()) arena.prefault(head, arena.isGrowing() ? std::min(end, arena.size()) : end);
  }

  void watchGrowth(uint64_t advance) const {
    if (config_.limitBytes() > 0 || config_.quiet) return;
    const std::string advice = GrowthWatch::ofProcess().add(advance, Clock::now());
    if (advice.empty()) return;
    // Of the processes of a run, the one that makes this file speaks.
    const int result = os_.open(config_.runFolder + "/.advised", OpenMode::CreateNew);
    if (result >= 0) os_.close(result);
    if (result != -EEXIST) shared_.say(advice);
  }

  void prepareSegment(uint64_t head) {
    const uint64_t segmentBytes = config_.segmentBytes();
    // A short run never needs a second one.
    if (nextStart_ > head + segmentBytes / 2) return;
    {
      const std::lock_guard lock(shared_.mutex);
      if (shared_.nextSegment) return;
    }
    room_.makeRoom(0, nextStart_ - std::min(nextStart_, 2 * segmentBytes));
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
    const bool hasArenaFile = shared_.arena.isFile();
    const bool isKept = !shared_.discarded.load();
    if (isKept) {
      if (hasArenaFile && isAlone) finishFolding();
      guarded([&] { tidyUp(isAlone); });
      guarded([&] { storeOutcome(); });
    }
    {
      const std::lock_guard lock(shared_.mutex);
      shared_.stateIsOpen = false;
    }
    if (!isAlone) return;
    shared_.arena.close();
    shared_.held.close();
    shared_.budget = {};
    shared_.state = {};
    if (!isKept) return removeRun();
    // A stream that failed has kept its arena, and is now as dead as any other.
    if (hasArenaFile && shared_.failed.load()) finishFolding();
  }

  // As far as it can: the caller removes what is left. The state goes last, as it says that the run was complete.
  void removeRun() {
    {
      const std::lock_guard lock(shared_.mutex);
      shared_.nextSegment.reset();
    }
    const std::string folder = config_.streamFolder();
    std::vector<FolderEntry> files;
    os_.list(folder, files);
    for (const FolderEntry& file : files) {
      if (const std::string path = folder + "/" + file.name; path != config_.statePath()) os_.remove(path);
      Pulse::beat();
    }
    os_.remove(config_.statePath());
    os_.removeFolder(folder);
    for (const std::string& name : {config_.budgetName, std::string(".gitignore")}) {
      os_.remove(config_.runFolder + "/" + name);
    }
    os_.removeFolder(config_.runFolder);
  }

  void finishFolding() {
    // Nobody waits long for a disk that has failed once, or for the sake of a dump that is not to last.
    const bool isHurried = shared_.failed.load() || !shared_.syncsAtEnd.load();
    guarded([&] { neighbours_.finish(config_.stallTimeout / (isHurried ? 8 : 1), shared_.failed.load()); });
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
      if (!shared_.holdsFrames.load()) shared_.held.removeFile();
      if (unused) unused->discard(os_);
      if (shared_.kept) evict(os_, config_, config_.keepLastBytes, UINT64_MAX);
    }
    if (shared_.kept && isAlone) shared_.overwritten.store(shared_.kept->countOverwritten());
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
  Neighbours neighbours_;
  Room room_;
  uint64_t lastHead_ = 0;
  uint64_t nextStart_ = 0;
};

}  // namespace

void runMgmt(Shared& shared) { Mgmt(shared).run(); }

}  // namespace tensordump
