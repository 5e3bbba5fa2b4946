#pragma once

#include <atomic>

#include "collector/config.h"
#include "os/file.h"

namespace tensordump {

// The ring between the program and the disk. The stream's byte at `position` lies at position % capacity.
// It is a mapped file, which the kernel keeps when the process dies, except where mapping is unsafe.
//
// It starts small, and grows ahead of the producer during the first lap. In that lap a position is an offset whatever
// the capacity, so an arena that may not grow further can take its size for its capacity, and wrap there.
// Only mgmt calls the methods that change it.
class Arena {
 public:
  // What an arena counts for against a size limit. Its start is free, or a small limit would be all arena.
  static uint64_t countedBytes(uint64_t size) { return size - std::min(size, 2 * kGranule); }

  // It grows to `mostBytes` if the disk and the size limit allow.
  void open(Os& os, const std::string& path, const Config& config, const Volume& volume, uint64_t mostBytes);
  void close();
  void removeFile() const;

  bool isFile() const { return !file_.path().empty(); }
  uint64_t capacity() const { return capacity_.load(); }
  // No byte past this may be touched, as it has no page yet and might raise SIGBUS.
  uint64_t size() const { return size_.load(); }
  bool isGrowing() const { return size() < capacity(); }

  std::byte* data() const { return mapping_.bytes().data(); }
  std::byte* at(uint64_t position) const { return data() + position % capacity(); }
  format::Header& frameAt(uint64_t position) const { return *reinterpret_cast<format::Header*>(at(position)); }
  // Where the ring next wraps.
  uint64_t lapEnd(uint64_t position) const { return format::roundUp(position + 1, capacity()); }

  // The size after one more step, which is short enough that a producer that waits for it hardly notices.
  uint64_t nextSize() const;
  // Stops growing instead if the disk or a file size limit has no room.
  void growTo(uint64_t bytes);
  void stopGrowing() { capacity_.store(size()); }

  // Takes the page faults between two positions now. False if the system has no way to.
  bool prefault(uint64_t from, uint64_t to) const;

 private:
  void addPages(uint64_t end);

  Os* os_ = nullptr;
  File file_;
  Mapping mapping_;
  std::atomic<uint64_t> capacity_{0};  // from mgmt to all: where the ring wraps. It falls at most once, to `size_`
  std::atomic<uint64_t> size_{0};      // from mgmt to the producer: the bytes before it have their pages
};

}  // namespace tensordump
