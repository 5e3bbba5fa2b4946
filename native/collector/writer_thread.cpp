#include <cstring>

#include "collector/room.h"
#include "collector/threads.h"

namespace tensordump {
namespace {

// How many bytes to give one system call, so that it returns well within the stall timeout even on a slow disk.
class Pace {
 public:
  Pace(uint64_t first, uint64_t most, Clock::duration allowance) : bytes_(first), most_(most), allowance_(allowance) {}

  uint64_t bytes() const { return bytes_; }

  template <typename Call>
  void time(uint64_t bytes, Call call) {
    const auto start = Clock::now();
    call();
    const std::chrono::duration<double> elapsed = Clock::now() - start + std::chrono::microseconds(1);
    const double affordable = std::min(static_cast<double>(bytes) * (allowance_ / elapsed), static_cast<double>(most_));
    const uint64_t measured = std::max(format::roundDown(static_cast<uint64_t>(affordable), kBlockBytes), kBlockBytes);
    // A small call is mostly overhead, so one that was in time is no reason to slow down.
    bytes_ = elapsed > allowance_ ? measured : std::max(bytes_, measured);
  }

 private:
  uint64_t bytes_;
  const uint64_t most_;
  const std::chrono::duration<double> allowance_;
};

class Writer {
 public:
  explicit Writer(Shared& shared)
      : shared_(shared),
        config_(shared.config),
        writes_(64 * KiB, std::min(shared.arena.capacity() / 4, 8 * MiB), config_.stallTimeout / 4),
        syncs_(1 * MiB, 64 * KiB * MiB, config_.stallTimeout / 3) {}

  void run() {
    for (bool isIdle = false; !shared_.failed.load(); isIdle = !shared_.writerBell.wait(kIdleSleep)) {
      if (shared_.discarded.load()) return;
      const bool isLast = shared_.watchdog.isOver(ThreadId::Poll);
      if (flush_ == 0 && shared_.flushesAsked.load() > shared_.flushesDone.load()) {
        flush_ = shared_.flushesAsked.load();
        flushEnd_ = shared_.state->head.load(std::memory_order_acquire);
      }
      const uint64_t sealed = shared_.state->sealed.load(std::memory_order_acquire);
      const bool everything = isLast || isIdle || flush_ != 0;
      storeUpTo(everything ? sealed : format::roundDown(sealed, kBlockBytes));
      if (shared_.failed.load()) return;
      if (isLast) return finish();
      if (flush_ != 0 && stored_ >= flushEnd_) completeFlush();
      if (hasTimeToSync()) syncSegments();
    }
  }

 private:
  // Even a direct write may stop at the device's cache. Syncing a little whenever the arena is nearly empty overlaps
  // that work with the program's, and leaves no long sync for later. A writer that is behind puts it off.
  bool hasTimeToSync() const {
    const uint64_t capacity = shared_.arena.capacity();
    const uint64_t backlog = shared_.state->head.load(std::memory_order_relaxed) - stored_;
    return stored_ - synced_ >= std::max(capacity / 4, 16 * MiB) && backlog < capacity / 8;
  }

  void storeUpTo(uint64_t end) {
    while (stored_ < end && !shared_.failed.load()) {
      if ((!segment_ || stored_ == segment_->start + config_.segmentBytes()) && !takeNextSegment()) return;
      const uint64_t from = format::roundDown(stored_, kBlockBytes);
      uint64_t to =
          std::min({end, from + writes_.bytes(), shared_.arena.lapEnd(from), segment_->start + config_.segmentBytes()});
      if (to - from >= kBlockBytes) to = format::roundDown(to, kBlockBytes);
      if (to > shared_.recordingEnd.load(std::memory_order_relaxed)) return shared_.failForFullDisk();

      store(from, to);
      shared_.wakeCallers();
      if (stored_ - synced_ >= syncs_.bytes()) syncSegments();
    }
  }

  void store(uint64_t from, uint64_t to) {
    const std::lock_guard lock(shared_.writeMutex);
    writes_.time(format::roundUp(to - from, kBlockBytes), [&] { writeData(from, to); });
    indexFramesBefore(to);
    markDiskEnds(shared_, shared_.state.volume(), to);
    stored_ = to;
    shared_.state->stored.store(to, std::memory_order_release);
  }

  // The last block, while it is not full, is written with zeros after it and again later. So the arena keeps it.
  void writeData(uint64_t from, uint64_t to) {
    std::span<const std::byte> bytes(shared_.arena.at(from), to - from);
    if (bytes.size() < kBlockBytes) {
      std::ranges::fill(std::ranges::copy(bytes, lastBlock_.begin()).out, lastBlock_.end(), std::byte{});
      bytes = lastBlock_;
    }
    segment_->data.write(bytes, from - segment_->start);
  }

  void indexFramesBefore(uint64_t end) {
    constexpr size_t kMostBufferedBytes = 256 * KiB;
    while (indexed_ < end) {
      heads_.clear();
      while (indexed_ < end && heads_.size() < kMostBufferedBytes) {
        const format::Header& frame = shared_.arena.frameAt(indexed_);
        heads_.insert(heads_.end(), frame.head().begin(), frame.head().end());
        if (shared_.kept) shared_.kept->see(frame);
        indexed_ += frame.frameBytes();
      }
      segment_->index.write(heads_, segment_->indexBytes);
      segment_->indexBytes += heads_.size();
    }
    if (shared_.kept) shared_.kept->saveFaults();
  }

  bool takeNextSegment() {
    closeSegment();
    for (;; shared_.writerBell.wait(kIdleSleep)) {
      if (shared_.failed.load()) return false;
      {
        const std::lock_guard lock(shared_.mutex);
        std::swap(segment_, shared_.nextSegment);
      }
      shared_.mgmtBell.ring();
      if (segment_) break;
    }
    // The wait may have used up a ring that was about something else.
    shared_.writerBell.ring();
    return true;
  }

  void closeSegment() {
    if (!segment_) return;
    if (shared_.kept) shared_.kept->save();
    segment_->index.close();
    segment_->data.close();
    segment_.reset();
  }

  void syncSegments() {
    if (synced_ == stored_) return;
    syncs_.time(stored_ - synced_, [&] {
      // Newest first, as the older ones may have been evicted.
      for (uint64_t start = format::roundDown(stored_ - 1, config_.segmentBytes());; start -= config_.segmentBytes()) {
        auto file = File::find(*shared_.os, segmentPath(config_.streamFolder(), start));
        if (file) file->sync();
        if (!file || start <= synced_) return;
      }
    });
    synced_ = stored_;
  }

  // The segments, and the folder entries that lead to them.
  void syncStream() {
    syncSegments();
    shared_.state.volume();
    // Under keepLastBytes, on a file system without locks, another process may have evicted it.
    if (segment_ && !shared_.kept && !segment_->data.volume().linked) {
      throw std::runtime_error(segment_->data.path() + " was deleted");
    }
    if (auto kept = File::find(*shared_.os, config_.streamFolder() + "/kept")) kept->sync();
    File(*shared_.os, config_.streamFolder(), OpenMode::Folder).sync();
    if (std::exchange(foldersAreSynced_, true)) return;
    File(*shared_.os, config_.runFolder, OpenMode::Folder).sync();
    try {
      File(*shared_.os, config_.runFolder + "/..", OpenMode::Folder).sync();
    } catch (const std::system_error& error) {
      // A drop box may be written to and not opened.
      if (error.code() != std::errc::permission_denied) throw;
    }
  }

  void completeFlush() {
    syncStream();
    shared_.state.save();
    shared_.state.sync();
    shared_.flushesDone.store(std::exchange(flush_, 0));
    shared_.wakeCallers();
    shared_.writerBell.ring();
  }

  void finish() {
    if (segment_) segment_->data.truncate(stored_ - segment_->start);
    if (shared_.syncsAtEnd.load()) syncStream();
    closeSegment();
  }

  alignas(kBlockBytes) std::array<std::byte, kBlockBytes> lastBlock_{};
  Shared& shared_;
  const Config& config_;
  Pace writes_;
  Pace syncs_;
  std::optional<Segment> segment_;
  std::vector<std::byte> heads_;
  uint64_t stored_ = 0;
  uint64_t indexed_ = 0;
  uint64_t synced_ = 0;
  uint64_t flush_ = 0;  // the one being served, or 0
  uint64_t flushEnd_ = 0;
  bool foldersAreSynced_ = false;
};

}  // namespace

void runWriter(Shared& shared) { Writer(shared).run(); }

}  // namespace tensordump
