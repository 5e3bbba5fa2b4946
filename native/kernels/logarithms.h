#pragma once

#include <bit>
#include <cstdint>

#include "kernels/reals.h"

// What a profile adds up. The upper bits of a double are nearly its logarithm, and a level is such a logarithm, in
// 256ths of a doubling.
namespace tensordump::kernels {

inline constexpr int kLevelShift = 12;
inline constexpr int32_t kLevelsPerDoubling = 256;

constexpr int32_t upperWord(double value) { return static_cast<int32_t>(std::bit_cast<uint64_t>(value) >> 32); }

// Of a block's elements.
struct Logarithms {
  int32_t words[kCompareBlock];   // the upper word of b's magnitude
  int32_t levels[kCompareBlock];  // its level over the typical one
  int32_t errors[kCompareBlock];  // the error's level, or 0 where b is 0
};

// The totals of neighbouring elements in one row.
struct RowTotals {
  int32_t level = 0, size = 0, error = 0, peak = 0;
  uint32_t filled = 0;
};

// The totals of some neighbouring columns, which lie in five different arrays.
struct ColumnTotals {
  int64_t *levels, *sizes, *errors;
  int32_t* peaks;
  uint32_t* filled;
};

void takeLogarithms(const RealPairs& values, size_t count, int32_t typicalLevel, Logarithms& block);
RowTotals totalOfRow(const Logarithms& block, size_t start, size_t count);
void addToColumns(const Logarithms& block, size_t start, size_t count, const ColumnTotals& columns);

}  // namespace tensordump::kernels
