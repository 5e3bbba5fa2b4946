#pragma once

#include "collector/neighbours.h"
#include "collector/shared.h"

namespace tensordump {

// Tells the producer at which positions the disk will be down to its reserve. The caller holds `writeMutex`.
// The writer does so after every write, since other processes can fill a disk between two of mgmt's looks.
void markDiskEnds(Shared& shared, const Volume& volume, uint64_t stored);

// Mgmt's account of the room that the disk and the size limit leave: for the stream, and for its arena.
class Room {
 public:
  Room(Shared& shared, Neighbours& neighbours) : shared_(shared), neighbours_(neighbours) {}

  // Measures the disk and, if they matter, the other streams' arenas.
  void watch();

  // Grows the arena by one step. An arena that has had its share stops growing for good.
  void growArena();

  // Under `keepLastBytes`, evicts until this many more bytes fit, but none of this stream from `spareFrom` on.
  void makeRoom(uint64_t bytes, uint64_t spareFrom) const;

 private:
  void watchDisk();
  uint64_t arenaShare() const;
  // Whether there is so little room that the other streams' arenas matter.
  bool isTight() const;

  Shared& shared_;
  Neighbours& neighbours_;
  uint64_t aboveReserve_ = UINT64_MAX / 2;  // the free bytes, at the last look
};

}  // namespace tensordump
