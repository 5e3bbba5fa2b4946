#include "collector/room.h"

#include "collector/eviction.h"

namespace tensordump {
namespace {

uint64_t minus(uint64_t bytes, uint64_t taken) { return bytes - std::min(bytes, taken); }

uint64_t reserveOf(const Volume& volume) { return std::min<uint64_t>(volume.totalBytes / 20, 4'000'000'000); }

}  // namespace

void markDiskEnds(Shared& shared, const Volume& volume, uint64_t stored) {
  if (volume.totalBytes == 0) return;
  const uint64_t above = minus(volume.freeBytes, reserveOf(volume));
  // The other streams draw on the same room, and each may yet have all that its arena holds to store.
  shared.valuesEnd.store(stored + minus(above, shared.otherArenaBytes.load()), std::memory_order_relaxed);
  // Frames without values take their size a second time in the index.
  const uint64_t aboveHalf = minus(volume.freeBytes, reserveOf(volume) / 2);
  shared.recordingEnd.store(stored + above + (aboveHalf - above) / 2, std::memory_order_relaxed);
}

void Room::watch() {
  if (isTight() && neighbours_.isTimeToLook()) neighbours_.look();
  watchDisk();
}

void Room::watchDisk() {
  shared_.otherArenaBytes.store(neighbours_.arenaBytes());
  const std::unique_lock lock(shared_.writeMutex, std::try_to_lock);
  const Volume volume = shared_.state.volume();
  if (volume.totalBytes > 0) aboveReserve_ = minus(volume.freeBytes, reserveOf(volume));
  if (lock) markDiskEnds(shared_, volume, shared_.state->stored.load(std::memory_order_relaxed));
}

// What the arenas of the run may take together.
uint64_t Room::arenaShare() const {
  return std::min(shared_.config.arenaShare(), (aboveReserve_ + shared_.arena.size()) / 2);
}

bool Room::isTight() const {
  const Config& config = shared_.config;
  return shared_.arena.isFile() && (config.maxBytes > 0 || arenaShare() / 64 < config.bufferBytes);
}

void Room::growArena() {
  Arena& arena = shared_.arena;
  // Plain memory takes nothing from the disk.
  if (!arena.isFile()) return arena.growTo(arena.nextSize());
  if (isTight()) neighbours_.look();
  watchDisk();

  // Each may take half of what the others leave. One that comes late still gets enough to keep a disk busy.
  const uint64_t share = arenaShare();
  const uint64_t allowed = std::max(minus(share, neighbours_.arenaBytes()) / 2, std::min(share / 8, 4 * MiB));
  const uint64_t size = std::min(arena.nextSize(), format::roundDown(allowed, kGranule));
  const auto isCovered = [&] {
    return shared_.budget.coverArenas(neighbours_.arenaBytes() + Arena::countedBytes(size));
  };
  if (size <= arena.size() || !isCovered()) return arena.stopGrowing();
  makeRoom(size - arena.size(), 0);
  arena.growTo(size);
  watchDisk();
  if (shared_.config.maxBytes == 0) return;
  // Of two that grew at the same moment, the later now sees both.
  neighbours_.look();
  if (!isCovered()) arena.stopGrowing();
}

void Room::makeRoom(uint64_t bytes, uint64_t spareFrom) const {
  const Config& config = shared_.config;
  if (config.keepLastBytes == 0) return;
  evict(*shared_.os, config, minus(config.keepLastBytes, config.evictionRoom() + bytes), spareFrom);
}

}  // namespace tensordump
