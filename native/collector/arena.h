#pragma once

#include "collector/config.h"
#include "os/file.h"

namespace tensordump {

// The ring between the program and the disk. The stream's byte at `position` lies at position % capacity.
// It is a mapped file, which the kernel keeps when the process dies, except where mapping is unsafe.
class Arena {
 public:
  static constexpr uint64_t kGranule = 64 * KiB;  // a whole number of pages on every platform

  Arena() = default;
  // Smaller than asked for if the disk or a file size limit has no room for it.
  Arena(Os& os, const Config& config, const Volume& volume);

  bool isFile() const { return !path_.empty(); }
  uint64_t capacity() const { return mapping_.bytes().size(); }
  std::byte* data() const { return mapping_.bytes().data(); }
  std::byte* at(uint64_t position) const { return data() + position % capacity(); }
  format::Header& frameAt(uint64_t position) const { return *reinterpret_cast<format::Header*>(at(position)); }
  // Where the ring next wraps.
  uint64_t lapEnd(uint64_t position) const { return format::roundUp(position + 1, capacity()); }

  // No byte past this position may be written, as its page has never been faulted in and might raise SIGBUS.
  uint64_t warmEnd() const { return warmBytes_ < capacity() ? warmBytes_ : UINT64_MAX; }
  // Moves that position on. All of a large arena at once would hold up the start of the program.
  void warmUp();
  // Takes the page faults of a stretch now. False if the system has no way to.
  bool prefault(uint64_t from, uint64_t to) const;
  void removeFile() const;

 private:
  static constexpr uint64_t kFaultStepBytes = 4 * MiB;

  Os* os_ = nullptr;
  std::string path_;
  Mapping mapping_;
  uint64_t warmBytes_ = 0;  // mgmt's alone
};

}  // namespace tensordump
