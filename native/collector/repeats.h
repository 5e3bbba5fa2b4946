#pragma once

#include <optional>
#include <vector>

#include "collector/arena.h"
#include "collector/tensor.h"

namespace tensordump {

// Finds values that were stored a moment ago: weights, aliases, and inputs that were the last task's output. The
// address only says where to look. Every byte is compared with the copy in the arena, so a match is never wrong.
class Repeats {
 public:
  struct Entry {
    const std::byte* origin = nullptr;
    uint64_t bytes = 0;
    Dtype dtype{};
    uint64_t position = 0;       // of its Tensor frame
    std::optional<Stats> stats;  // once a repeat has needed them
  };

  // A lone `record` is left out, so that it never costs more than one copy.
  static bool isCandidate(const Tensor& tensor, uint64_t bytes) {
    return tensor.task != 0 && bytes >= 1 * KiB && tensor.isRowMajor();
  }

  // The entry that this memory would have. It may describe other memory.
  Entry& entryFor(const Tensor& tensor) {
    if (entries_.empty()) entries_.resize(size_t{1} << kBits);
    return entries_[reinterpret_cast<uintptr_t>(tensor.origin) * 0x9e37'79b9'7f4a'7c15 >> (64 - kBits)];
  }

  // The entry's frames must still be in the arena.
  static bool matches(const Entry& entry, const Tensor& tensor, uint64_t bytes, const Arena& arena) {
    if (entry.origin != tensor.origin || entry.bytes != bytes || entry.dtype != tensor.dtype) return false;
    for (uint64_t position = entry.position, compared = 0; compared < bytes;) {
      const format::Header& frame = arena.frameAt(position);
      position += frame.frameBytes();
      if (frame.kind == format::Kind::Pad) continue;
      if (std::memcmp(frame.payload().data(), tensor.origin + compared, frame.payloadBytes) != 0) return false;
      compared += frame.payloadBytes;
    }
    return true;
  }

 private:
  static constexpr int kBits = 11;
  std::vector<Entry> entries_;
};

}  // namespace tensordump
