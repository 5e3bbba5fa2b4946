#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <utility>

#include "kernels/vector.h"

// Copies of two axes at once. Memory bounds them, so 128-bit vectors serve every processor.
namespace tensordump::kernels {

struct Axis {
  int64_t extent;
  int64_t from;  // bytes between neighbours in the source
  int64_t to;    // and in the output
};

template <size_t Bytes>
void copyLine(const std::byte* from, std::byte* to, Axis axis) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < axis.extent; i++) std::memcpy(to + i * axis.to, from + i * axis.from, Bytes);
}

template <size_t Bytes>
void copyElements(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  if (columns.extent < 8 && rows.extent > columns.extent) std::swap(rows, columns);
  for (int64_t row = 0; row < rows.extent; row++) copyLine<Bytes>(from + row * rows.from, to + row * rows.to, columns);
}

template <size_t Half, class V, size_t... Lane>
V interleave(V a, V b, std::index_sequence<Lane...>) {
  constexpr size_t kLanes = sizeof...(Lane);
  return TENSORDUMP_SHUFFLE(a, b, (Half * kLanes / 2 + Lane / 2 + Lane % 2 * kLanes));
}

// Transposes a square whose side is one vector. Interleaving its halves log2(side) times does that.
template <size_t Bytes>
inline __attribute__((always_inline)) void transposeSquare(const std::byte* from, int64_t fromStep, std::byte* to,
                                                           int64_t toStep) {
  using Element = std::tuple_element_t<Bytes / 2 - Bytes / 8, std::tuple<uint8_t, uint16_t, uint32_t, uint64_t>>;
  using Line = typename VectorOf<Element, 16>::type;
  constexpr int64_t kSide = 16 / Bytes;
  Line lines[kSide], next[kSide];
#pragma GCC unroll 16
  for (int64_t i = 0; i < kSide; i++) std::memcpy(&lines[i], from + i * fromStep, 16);
#pragma GCC unroll 4
  for (int64_t round = 1; round < kSide; round *= 2) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kSide / 2; i++) {
      next[2 * i] = interleave<0>(lines[i], lines[i + kSide / 2], std::make_index_sequence<kSide>());
      next[2 * i + 1] = interleave<1>(lines[i], lines[i + kSide / 2], std::make_index_sequence<kSide>());
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kSide; i++) lines[i] = next[i];
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < kSide; i++) std::memcpy(to + i * toStep, &lines[i], 16);
}

template <size_t Bytes>
void copyTile(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  if constexpr (Bytes < 16) {
    constexpr int64_t kSide = 16 / Bytes;
    if (rows.from == Bytes && rows.extent >= kSide && columns.extent >= kSide) {
      // The last square of each axis overlaps the one before it, so that no edge is left over.
      for (int64_t r = 0; r < rows.extent; r += kSide) {
        const int64_t row = std::min(r, rows.extent - kSide);
        for (int64_t c = 0; c < columns.extent; c += kSide) {
          const int64_t column = std::min(c, columns.extent - kSide);
          transposeSquare<Bytes>(from + row * Bytes + column * columns.from, columns.from,
                                 to + row * rows.to + column * Bytes, rows.to);
        }
      }
      return;
    }
  }
  copyElements<Bytes>(from, to, rows, columns);
}

// The processor foresees no read that lies far from the last one.
inline void prefetchColumns(const std::byte* from, int64_t bytes, Axis columns) {
  for (int64_t column = 0; column < columns.extent; column++, from += columns.from) {
    for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(from + at);
    __builtin_prefetch(from + bytes - 1);
  }
}

// For rows that lie closer together in the source than columns do. Tiles use each cache line whole, on both sides.
template <size_t Bytes>
void copyTiled(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  constexpr int64_t kTile = 64;
  constexpr int64_t kCacheBytes = 512 * 1024;
  const int64_t gap = std::abs(columns.from);
  const bool scattered = rows.from == Bytes && gap > 128 && columns.extent * gap > kCacheBytes;
  const auto tileOf = [](Axis axis, int64_t start) {
    return Axis{std::min(axis.extent - start, +kTile), axis.from, axis.to};
  };
  for (int64_t row = 0; row < rows.extent; row += kTile) {
    const Axis tileRows = tileOf(rows, row);
    for (int64_t column = 0; column < columns.extent; column += kTile) {
      const std::byte* corner = from + row * rows.from + column * columns.from;
      if (scattered && column + kTile < columns.extent) {
        prefetchColumns(corner + kTile * columns.from, tileRows.extent * Bytes, tileOf(columns, column + kTile));
      }
      copyTile<Bytes>(corner, to + row * rows.to + column * Bytes, tileRows, tileOf(columns, column));
    }
  }
}

}  // namespace tensordump::kernels
