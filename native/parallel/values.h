#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace tensordump::parallel {

// Why values cannot be trusted: one of these, or an errno.
inline constexpr int kSound = 0;
inline constexpr int kBadChecksum = -1;
inline constexpr int kCutShort = -2;

// Gives one of the above.
int readFully(int fd, uint64_t offset, std::span<std::byte> into);

// Serves small reads from one larger one, since small tensors lie side by side and a system call costs more than
// comparing them. It is for one thread, and must not outlive the descriptors that it is given.
class ReadAhead {
 public:
  // As `readFully`.
  int read(int fd, uint64_t offset, std::span<std::byte> into);

 private:
  int fd_ = -1;
  uint64_t start_ = 0;
  uint64_t end_ = 0;
  std::byte window_[8192];
};

// The bytes of one side of a pair, wherever they lie.
class Values {
 public:
  virtual ~Values() = default;

  // The bytes from `offset` on, as many as `buffer` holds, either in it or where they lie. Over all calls that say
  // `verify`, each byte is read exactly once.
  virtual const std::byte* read(uint64_t offset, std::span<std::byte> buffer, bool verify, ReadAhead& ahead) = 0;

  // Whether any thread may read, and several at once. Only values that say no may throw.
  virtual bool concurrent() const { return true; }

  // Known once all has been read.
  virtual int fault() const { return kSound; }
};

class MemoryValues final : public Values {
 public:
  explicit MemoryValues(const std::byte* start) : start_(start) {}

  const std::byte* read(uint64_t offset, std::span<std::byte>, bool, ReadAhead&) override { return start_ + offset; }

 private:
  const std::byte* start_;
};

struct Extent {
  int fd;
  uint64_t offset;
  uint64_t bytes;
  std::optional<uint32_t> checksum;
};

class FileValues final : public Values {
 public:
  explicit FileValues(std::span<const Extent> extents);

  const std::byte* read(uint64_t offset, std::span<std::byte> buffer, bool verify, ReadAhead& ahead) override;
  int fault() const override;

 private:
  struct Range {
    Extent extent;
    uint64_t end;  // among the values
    // The shares of its checksum so far. `fault` reads it after the threads have joined.
    std::atomic<uint32_t> found{0};
  };

  std::vector<Range> ranges_;
  std::atomic<int> readFault_{kSound};  // likewise
};

}  // namespace tensordump::parallel
