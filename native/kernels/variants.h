#pragma once

#include "kernels/compare.h"
#include "kernels/histogram.h"
#include "kernels/kernels.h"
#include "kernels/logarithms.h"
#include "kernels/reals.h"

// The builds of each kernel. kernels.h calls the best one that the processor runs, and the tests call them all.
namespace tensordump::kernels {

// What the comparison of a block takes.
enum class Care {
  None,
  Guards,   // against NaN, infinities and sentinels
  Doubles,  // as well, for squares outside float's range or one side that is lost beside the other
};

// Adds to each count the number of values that are at least its level.
template <class T>
using CountReaching = void(std::span<const T> values, std::span<const T> levels, double* counts);

// The kernels of wide/, compiled for one width of vector.
struct Width {
  const char* name;
  Stats (*statistics)(Dtype dtype, std::span<const std::byte> values);
  decltype(kernels::allFinite)* allFinite;
  decltype(kernels::decode)* decode;
  decltype(kernels::swapBytes)* swapBytes;
  // For real dtypes, in floats where they serve and otherwise in doubles. It leaves the sums unscaled, and gives the
  // worst places their amounts alone. It starts with `care`, and sets that to what the block needed.
  Comparison (*compareBlock)(Operand a, Operand b, size_t count, Tolerance tolerance, Care& care);
  decltype(kernels::decodeReals)* decodeReals;
  decltype(kernels::takeLogarithms)* takeLogarithms;
  decltype(kernels::totalOfRow)* totalOfRow;
  decltype(kernels::addToColumns)* addToColumns;
  CountReaching<float>* countFloatsReaching;
  CountReaching<double>* countDoublesReaching;
};

namespace baseline {
extern const Width kWidth;
}
namespace avx2 {
extern const Width kWidth;
}

// The widths that this processor runs, widest last.
std::span<const Width* const> supportedWidths();

Comparison compareWith(const Width& width, Operand a, Operand b, size_t count, Tolerance tolerance);

void countInBinsWith(const Width& width, std::span<const float> values, Bins bins);
void countInBinsWith(const Width& width, std::span<const double> values, Bins bins);

uint32_t checksumByTable(std::span<const std::byte> bytes, uint32_t seed);

}  // namespace tensordump::kernels
