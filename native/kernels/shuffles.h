#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <utility>

#include "kernels/vector.h"

// Small transposes within registers. Memory bounds the copies that use them, so 128 bits serve every processor.
namespace tensordump::kernels {

template <size_t Bytes>
using Unsigned = std::tuple_element_t<std::countr_zero(Bytes), std::tuple<uint8_t, uint16_t, uint32_t, uint64_t>>;

template <size_t Bytes>
using Line = typename VectorOf<Unsigned<Bytes>, 16>::type;

// The elements of a line.
template <size_t Bytes>
inline constexpr int64_t kSide = 16 / Bytes;

// A row-major matrix that fills an even number of lines, and whose rows or columns number a power of two.
template <size_t Bytes, size_t Rows, size_t Columns>
class SmallMatrix {
 public:
  // Rows of whole lines may lie any `step` apart. Others lie together, and ignore it.
  TENSORDUMP_INLINE void load(const std::byte* from, int64_t step) {
#pragma GCC unroll 16
    for (size_t i = 0; i < kLines; i++) std::memcpy(&lines_[i], from + offset<Columns>(i, step), 16);
  }

  // Of n elements, a riffle moves the one at i to 2i modulo n - 1, and a transpose moves it to Rows times i.
  TENSORDUMP_INLINE void transpose() {
    constexpr bool kForwards = std::has_single_bit(Rows);
#pragma GCC unroll 8
    for (size_t factor = 1; factor < (kForwards ? Rows : Columns); factor *= 2) {
      riffle<kForwards>(std::make_index_sequence<kSide<Bytes>>());
    }
  }

  // The first `rows` of the transposed matrix.
  TENSORDUMP_INLINE void store(std::byte* to, int64_t step, size_t rows = Columns) const {
#pragma GCC unroll 16
    for (size_t i = 0; i < kLines; i++) {
      if (i * kSide<Bytes> / Rows < rows) std::memcpy(to + offset<Rows>(i, step), &lines_[i], 16);
    }
  }

 private:
  static constexpr size_t kLines = Rows * Columns / kSide<Bytes>;

  template <size_t Length>
  static TENSORDUMP_INLINE int64_t offset(int64_t line, int64_t step) {
    constexpr int64_t kPerRow = Length / kSide<Bytes>;
    if constexpr (Length % kSide<Bytes> != 0)
      return line * 16;
    else
      return line / kPerRow * step + line % kPerRow * 16;
  }

  // Interleaves the first half of the elements with the second, or undoes that.
  template <bool Forwards, size_t... Lane>
  TENSORDUMP_INLINE void riffle(std::index_sequence<Lane...>) {
    constexpr size_t kHalf = kLines / 2, kLanes = sizeof...(Lane);
    Line<Bytes> next[kLines];
#pragma GCC unroll 8
    for (size_t i = 0; i < kHalf; i++) {
      if constexpr (Forwards) {
        const Line<Bytes> a = lines_[i], b = lines_[kHalf + i];
        next[2 * i] = TENSORDUMP_SHUFFLE(a, b, (Lane / 2 + Lane % 2 * kLanes));
        next[2 * i + 1] = TENSORDUMP_SHUFFLE(a, b, (kLanes / 2 + Lane / 2 + Lane % 2 * kLanes));
      } else {
        const Line<Bytes> a = lines_[2 * i], b = lines_[2 * i + 1];
        next[i] = TENSORDUMP_SHUFFLE(a, b, (2 * Lane));
        next[kHalf + i] = TENSORDUMP_SHUFFLE(a, b, (2 * Lane + 1));
      }
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kLines; i++) lines_[i] = next[i];
  }

  Line<Bytes> lines_[kLines];
};

}  // namespace tensordump::kernels
