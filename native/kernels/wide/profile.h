#pragma once

#include "kernels/wide/decode.h"

// The loops over every element of a pair that needs a profile. They are plain enough for the compiler to vectorize.
namespace tensordump::kernels::TENSORDUMP_WIDTH {

template <class T>
bool decodeRealsAs(Operand first, Operand second, size_t count, RealPairs& __restrict block) {
  Scratch<T> scratchA, scratchB;
  const std::byte* as = decodeBlock(first.dtype, first.values, count, scratchA);
  const std::byte* bs = decodeBlock(second.dtype, second.values, count, scratchB);
  uint64_t large = 0;
  for (size_t i = 0; i < count; i++) {
    const double a = load<T>(as + i * sizeof(T)), b = load<T>(bs + i * sizeof(T)), error = std::abs(a - b);
    block.a[i] = a;
    block.b[i] = b;
    block.error[i] = error;
    large |= std::bit_cast<uint64_t>(kSentinel) - std::bit_cast<uint64_t>(error);
  }
  return large >> 63 == 0;
}

inline bool decodeReals(Operand a, Operand b, size_t count, RealPairs& block) {
  const bool floats = fitsFloat(a.dtype) && fitsFloat(b.dtype);
  return (floats ? decodeRealsAs<float> : decodeRealsAs<double>)(a, b, count, block);
}

inline void takeLogarithms(const RealPairs& values, size_t count, int32_t typicalLevel, Logarithms& __restrict block) {
  // Values near 0 say little of a slice's size, and must not outweigh its large ones.
  constexpr int32_t kLowestLevel = -4 * kLevelsPerDoubling;
  // An error of 0 counts as this far below its value.
  constexpr int32_t kLowestErrorLevel = -16 * kLevelsPerDoubling;
  for (size_t i = 0; i < count; i++) {
    const int32_t bits = upperWord(values.b[i]), word = bits & INT32_MAX, level = word >> kLevelShift;
    const int32_t error = std::max(upperWord(values.error[i]) >> kLevelShift, level + kLowestErrorLevel);
    // Zeros, and what may be a mask, count as typical.
    const int32_t limit = bits < 0 ? upperWord(kSentinel) : upperWord(kInfinity<double>);
    block.levels[i] = std::max(level - typicalLevel, kLowestLevel) & -((word != 0) & (word < limit));
    block.errors[i] = error & -(word != 0);
    block.words[i] = word;
  }
}

inline RowTotals totalOfRow(const Logarithms& block, size_t start, size_t count) {
  int32_t level = 0, size = 0, error = 0, peak = 0;
  uint32_t filled = 0;
  for (size_t i = start; i < start + count; i++) {
    level += block.levels[i];
    size += block.words[i] >> kLevelShift;
    error += block.errors[i];
    peak = std::max(peak, block.words[i]);
    filled += block.words[i] != 0;
  }
  return {level, size, error, peak, filled};
}

inline void addToColumns(const Logarithms& __restrict block, size_t start, size_t count, const ColumnTotals& columns) {
  const auto [levels, sizes, errors, peaks, filled] = columns;
  for (size_t i = 0; i < count; i++) {
    const int32_t word = block.words[start + i];
    levels[i] += block.levels[start + i];
    sizes[i] += word >> kLevelShift;
    errors[i] += block.errors[start + i];
    peaks[i] = std::max(peaks[i], word);
    filled[i] += word != 0;
  }
}

}  // namespace tensordump::kernels::TENSORDUMP_WIDTH
