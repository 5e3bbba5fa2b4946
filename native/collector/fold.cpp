#include "collector/fold.h"

#include "collector/arena.h"
#include "collector/segment.h"
#include "collector/state_file.h"

namespace tensordump {
namespace {

// What cannot be looked at or folded stays as it is, and is read all the same.
template <typename Work>
void ifPossible(Work work) {
  try {
    work();
  } catch (const std::system_error&) {
    return;
  }
}

std::vector<FolderEntry> subfoldersOf(Os& os, const std::string& folder) {
  std::vector<FolderEntry> entries;
  ifPossible([&] { checked(os.list(folder, entries), "list", folder); });
  std::erase_if(entries, [](const FolderEntry& entry) { return !entry.isFolder; });
  return entries;
}

// The bytes of a stream that only its arena holds.
class Backlog {
 public:
  // They are read and not mapped, as a fault in a mapping would end the program.
  Backlog(Os& os, File& arena, uint64_t capacity, const format::State& state)
      : start_(state.stored), copy_(os, -1, state.head - start_, "memory for a fold") {
    for (uint64_t from = start_; from < state.head;) {
      const uint64_t to = std::min<uint64_t>(format::roundUp(from + 1, capacity), state.head);
      arena.read(between(from, to), from % capacity);
      const uint64_t unsealed = std::clamp<uint64_t>(state.sealed, from, to);
      format::sealFrames(between(unsealed, to), unsealed);
      from = to;
    }
  }

  std::span<std::byte> between(uint64_t from, uint64_t to) const {
    return copy_.bytes().subspan(from - start_, to - from);
  }

  // The position of the first frame between two positions, or `to`.
  uint64_t firstFrame(uint64_t from, uint64_t to) const {
    for (; from < to; from += 8) {
      const auto bytes = between(from, to);
      if (format::isSound(bytes) && reinterpret_cast<const format::Header*>(bytes.data())->position == from) break;
    }
    return from;
  }

 private:
  const uint64_t start_;
  const Mapping copy_;
};

// False if the segments lack bytes that they should have, as those of a copy that is still being made do.
bool appendToSegments(Os& os, const std::string& folder, const format::State& state, const Backlog& backlog) {
  for (uint64_t from = state.stored, to = 0; from < state.head; from = to) {
    uint64_t start = format::roundDown(from, state.segmentBytes);
    to = std::min<uint64_t>(start + state.segmentBytes, state.head);
    auto segment = File::find(os, segmentPath(folder, start), OpenMode::Update);
    if (segment ? segment->volume().fileBytes < from - start : from > start && state.evicts == 0) return false;
    if (!segment) {
      // If its start has been evicted, the rest is a segment of its own.
      if (from > start) start = from = backlog.firstFrame(from, to);
      if (from == to) continue;
      segment = File::find(os, segmentPath(folder, start), OpenMode::Update);
      if (!segment) segment.emplace(os, segmentPath(folder, start), OpenMode::CreateNew);
    }
    // The arena may have been safe from a loss of power for days, so its copy must be before it goes.
    // In steps, each of which counts as progress on a slow disk.
    constexpr uint64_t kStepBytes = 4 * MiB;
    for (uint64_t at = from; at < to; at += kStepBytes) {
      segment->write(backlog.between(at, std::min(at + kStepBytes, to)), at - start);
      segment->sync();
    }
    segment->truncate(to - start);
    segment->close();
  }
  File(os, folder, OpenMode::Folder).sync();
  return true;
}

// Whether the cursors of a stream make sense for an arena of this size.
bool fitsArena(const format::State& state, uint64_t capacity) {
  return capacity % kGranule == 0 && capacity <= state.arenaBytes && state.segmentBytes > 0 &&
         (state.stored | state.sealed | state.head) % 8 == 0 && state.stored <= state.sealed &&
         state.sealed <= state.head && state.head - state.stored <= capacity;
}

void foldArena(Os& os, const std::string& folder) {
  File arena(os, folder + "/arena", OpenMode::Update);
  // The lock of `state` would make the stream look alive. This one only keeps out others who fold.
  if (!arena.tryLock(LockMode::Try)) return;
  const Volume volume = arena.volume();
  // The owner of a dump could not read the segments that another user made in it.
  if (!volume.linked || !volume.isOwn) return;
  // A collector may be alive, if this side or its own is on a mount that hides locks.
  if (!volume.showsLocks || File::find(os, folder + kHeartbeatFile)) return;
  DeadState state(os, folder + "/state");
  if (!state.isSound()) return;

  if (state->stored != state->head) {
    // A kill can cut short the zeros that an arena grows by, but only in the first lap, and beyond the head.
    const uint64_t grown = format::roundDown(volume.fileBytes, kGranule);
    const uint64_t capacity = state->head <= grown ? grown : volume.fileBytes;
    if (!fitsArena(*state, capacity)) return;
    // For a moment the disk holds the bytes twice.
    if (volume.totalBytes > 0 && state->head - state->stored > volume.freeBytes / 2) return;
    if (!appendToSegments(os, folder, *state, Backlog(os, arena, capacity, *state))) return;
  }
  state.markAllStored();
  checked(os.remove(arena.path()), "remove", arena.path());
}

bool isRunFolder(Os& os, const std::string& folder) {
  std::string text(kIgnoreEverything.size(), '\0');
  ifPossible([&] {
    auto file = File::find(os, folder + "/.gitignore", OpenMode::Update);
    if (file && file->volume().fileBytes == text.size()) file->read(std::as_writable_bytes(std::span(text)), 0);
  });
  return text == kIgnoreEverything;
}

}  // namespace

RunArenas findArenas(Os& os, const std::string& runFolder, std::string_view except) {
  RunArenas found;
  for (const FolderEntry& stream : subfoldersOf(os, runFolder)) {
    found.streams++;
    if (stream.name == except) continue;
    const std::string folder = runFolder + "/" + stream.name;
    ifPossible([&] {
      // In this order, as a collector has the lock of its state before it makes its arena.
      auto arena = File::find(os, folder + "/arena", OpenMode::Update);
      if (!arena) return;
      const bool isDead = File(os, folder + "/state", OpenMode::Update).tryLock(LockMode::Probe);
      found.files.push_back({folder, arena->volume().fileBytes, isDead});
    });
  }
  return found;
}

size_t foldRun(Os& os, const std::string& runFolder) {
  const RunArenas found = findArenas(os, runFolder);
  for (const ArenaFile& arena : found.files) {
    if (arena.isDead) ifPossible([&] { foldArena(os, arena.streamFolder); });
  }
  return found.streams;
}

void foldRecentRuns(Os& os, const std::string& folder) {
  // A short program waits for this at its end, however many runs have piled up.
  constexpr size_t kMostFolders = 256;
  std::vector<FolderEntry> runs = subfoldersOf(os, folder);
  std::ranges::sort(runs, std::greater(), &FolderEntry::modifiedNs);
  size_t seen = 0;
  for (const FolderEntry& run : runs) {
    if (++seen > kMostFolders) return;
    const std::string runFolder = folder + "/" + run.name;
    if (isRunFolder(os, runFolder)) seen += foldRun(os, runFolder);
  }
}

}  // namespace tensordump
