#pragma once

#include <algorithm>
#include <cstdlib>

#include "kernels/shuffles.h"

// Copies of two axes at once. The columns of a row are neighbours in the output.
namespace tensordump::kernels {

struct Axis {
  int64_t extent;
  int64_t from;  // bytes between neighbours in the source
  int64_t to;    // and in the output

  Axis part(int64_t start, int64_t most) const { return {std::min(extent - start, most), from, to}; }
};

template <size_t Bytes, size_t... Lane>
TENSORDUMP_INLINE Line<Bytes> pickLine(const std::byte* from, int64_t step, std::index_sequence<Lane...>) {
  Unsigned<Bytes> lanes[sizeof...(Lane)];
  (std::memcpy(&lanes[Lane], from + static_cast<int64_t>(Lane) * step, Bytes), ...);
  return Line<Bytes>{lanes[Lane]...};
}

template <size_t Bytes>
void copyAlong(const std::byte* from, std::byte* to, Axis axis) {
  int64_t i = 0;
  // Stores are the limit, so they are made whole where a lane takes one instruction to load.
  if constexpr (Bytes > 1 && Bytes < 16) {
    for (; axis.to == Bytes && i + kSide<Bytes> <= axis.extent; i += kSide<Bytes>) {
      if (axis.from > 0 && axis.from <= 64) readAhead(from + i * axis.from);
      const auto line = pickLine<Bytes>(from + i * axis.from, axis.from, std::make_index_sequence<kSide<Bytes>>());
      std::memcpy(to + i * Bytes, &line, sizeof line);
    }
  }
#pragma GCC unroll 4
  for (; i < axis.extent; i++) std::memcpy(to + i * axis.to, from + i * axis.from, Bytes);
}

template <size_t Bytes>
void copyElements(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  if (columns.extent < 8 && rows.extent > columns.extent) std::swap(rows, columns);
  for (int64_t row = 0; row < rows.extent; row++) copyAlong<Bytes>(from + row * rows.from, to + row * rows.to, columns);
}

// For a few channels that are interleaved on one side and apart on the other, as in the two layouts of an image.
// Returns false if the plane is no such thing.
template <size_t Bytes, int64_t Channels>
bool copyChannels(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  if constexpr (Bytes == 16 || Channels > std::clamp<int64_t>(kSide<Bytes>, 4, 8)) {
    return false;
  } else {
    constexpr int64_t kPixel = Channels * Bytes, kPixels = kSide<Bytes> * (1 + Channels % 2);
    if (rows.extent > 1 && rows.from != Bytes) return false;
    int64_t done = 0;
    if (columns.extent == Channels && rows.to == kPixel) {
      for (SmallMatrix<Bytes, Channels, kPixels> matrix; done + kPixels <= rows.extent; done += kPixels) {
        matrix.load(from + done * Bytes, columns.from);
        matrix.transpose();
        matrix.store(to + done * kPixel, kPixel);
      }
      rows.extent -= done;
      if (rows.extent > 0) copyElements<Bytes>(from + done * Bytes, to + done * kPixel, rows, columns);
      return true;
    }
    // Sorting all channels to keep only some pays for bytes alone.
    if (columns.from == kPixel && (rows.extent == Channels || (rows.extent < Channels && Bytes == 1))) {
      // The last pixel is left out, as its other channels may lie past the end of the source.
      for (SmallMatrix<Bytes, kPixels, Channels> matrix; done + kPixels < columns.extent; done += kPixels) {
        for (int64_t at = 0; at < kPixels * kPixel; at += 64) readAhead(from + done * kPixel + at);
        matrix.load(from + done * kPixel, kPixel);
        matrix.transpose();
        matrix.store(to + done * Bytes, rows.to, rows.extent);
      }
      columns.extent -= done;
      copyElements<Bytes>(from + done * kPixel, to + done * Bytes, rows, columns);
      return true;
    }
    return copyChannels<Bytes, Channels + 1>(from, to, rows, columns);
  }
}

// The columns of a tile that is yet to come. The processor foresees no read that lies far from the last one.
struct Upcoming {
  const std::byte* from = nullptr;
  int64_t columnBytes = 0;
  Axis columns{};

  TENSORDUMP_INLINE void prefetch(int64_t count) {
    for (; count > 0 && columns.extent > 0; count--, columns.extent--, from += columns.from) {
      for (int64_t at = 0; at < columnBytes; at += 64) __builtin_prefetch(from + at);
      __builtin_prefetch(from + columnBytes - 1);
    }
  }
};

template <size_t Bytes>
TENSORDUMP_INLINE void transposeSquare(const std::byte* from, int64_t fromStep, std::byte* to, int64_t toStep) {
  SmallMatrix<Bytes, kSide<Bytes>, kSide<Bytes>> square;
  square.load(from, fromStep);
  square.transpose();
  square.store(to, toStep);
}

template <size_t Bytes>
void copyTile(const std::byte* from, std::byte* to, Axis rows, Axis columns, Upcoming next) {
  if constexpr (constexpr int64_t kStep = kSide<Bytes>; kStep > 1) {
    if (rows.from == Bytes && rows.extent >= kStep && columns.extent >= kStep) {
      // A little is fetched with each strip of squares, since a burst would stall until most of it had come.
      const int64_t share = next.from ? (next.columns.extent * kStep + rows.extent - 1) / rows.extent : 0;
      // The last square of each axis overlaps the one before it, so that no edge is left over.
      for (int64_t r = 0; r < rows.extent; r += kStep) {
        next.prefetch(share);
        const int64_t row = std::min(r, rows.extent - kStep), last = columns.extent - kStep;
        const std::byte* source = from + row * Bytes;
        std::byte* target = to + row * rows.to;
        for (int64_t column = 0; column < last; column += kStep) {
          transposeSquare<Bytes>(source + column * columns.from, columns.from, target + column * Bytes, rows.to);
        }
        transposeSquare<Bytes>(source + last * columns.from, columns.from, target + last * Bytes, rows.to);
      }
      return;
    }
  }
  next.prefetch(next.columns.extent);
  copyElements<Bytes>(from, to, rows, columns);
}

// For rows that lie closer together in the source than columns do. Tiles use each cache line whole, on both sides.
template <size_t Bytes>
void copyTiled(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  constexpr int64_t kCacheBytes = 512 * 1024, kHeight = 512 / Bytes;
  const int64_t gap = std::abs(columns.from);
  const bool scattered = rows.from == Bytes && gap > 128 && columns.extent * gap > kCacheBytes;
  // Close columns are one stream. Those a multiple of 1 KiB apart compete for a few sets of the cache.
  const int64_t width = gap <= 128 || Bytes == 1 ? 128 : gap % 1024 == 0 && Bytes > 2 ? 32 : 64;
  for (int64_t row = 0; row < rows.extent; row += kHeight) {
    const Axis tileRows = rows.part(row, kHeight);
    for (int64_t column = 0; column < columns.extent; column += width) {
      const std::byte* corner = from + row * rows.from + column * columns.from;
      Upcoming next;
      if (scattered && column + width < columns.extent) {
        next = {corner + width * columns.from, tileRows.extent * rows.from, columns.part(column + width, width)};
      }
      copyTile<Bytes>(corner, to + row * rows.to + column * Bytes, tileRows, columns.part(column, width), next);
    }
  }
}

template <size_t Bytes>
void copyPlane(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  if (columns.from == Bytes && columns.extent > 3) {
    for (int64_t row = 0; row < rows.extent; row++) {
      std::memcpy(to + row * rows.to, from + row * rows.from, columns.extent * Bytes);
    }
  } else if (copyChannels<Bytes, 2>(from, to, rows, columns)) {
    return;
  } else if (rows.extent > 1 && (std::abs(rows.from) < std::abs(columns.from) || columns.extent < 8)) {
    copyTiled<Bytes>(from, to, rows, columns);
  } else {
    copyElements<Bytes>(from, to, rows, columns);
  }
}

}  // namespace tensordump::kernels
