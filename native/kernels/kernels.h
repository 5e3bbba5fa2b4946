#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "format/dtype.h"
#include "format/stats.h"

// The numeric kernels. None allocates, throws or needs aligned memory, and all may run on any thread.
namespace tensordump::kernels {

// Statistics of whole elements in row-major order.
Stats statistics(Dtype dtype, std::span<const std::byte> values);

// Whether there is no NaN and no infinity. Level `watch` asks this of every result, so it does nothing else.
bool allFinite(std::span<const float> values);

// Extends `total` by the elements that follow it. Indexes in `next` count from its own start.
void merge(Stats& total, const Stats& next);

// Writes the values to `out` as doubles, two for each complex element. 64-bit integers past 2^53 are rounded.
void decode(Dtype dtype, std::span<const std::byte> values, double* out);

// Reverses the bytes of each whole word of 1, 2, 4 or 8.
void swapBytes(size_t wordBytes, std::span<std::byte> words);

// CRC-32C. Pass an earlier result as `seed` to continue it.
uint32_t checksum(std::span<const std::byte> bytes, uint32_t seed = 0);

// What a chunk with this checksum adds, by exclusive or, to the checksum of a whole that goes on for `bytesAfter`.
uint32_t checksumShare(uint32_t checksum, uint64_t bytesAfter);

struct StridedView {
  const std::byte* origin;  // the element whose indexes are all 0
  size_t elementBytes;
  std::span<const int64_t> shape;
  std::span<const int64_t> strides;  // in elements; may be negative or zero
};

// Fills `out` with the view's elements in row-major order, from flat index `first` on.
void gather(const StridedView& view, uint64_t first, std::span<std::byte> out);

// Statistics of a view's elements, with indexes in row-major order. What lies apart is gathered into `scratch`, which
// holds a whole number of elements.
Stats statistics(Dtype dtype, const StridedView& view, std::span<std::byte> scratch);

}  // namespace tensordump::kernels
