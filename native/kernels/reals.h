#pragma once

#include "kernels/compare.h"

namespace tensordump::kernels {

// The most elements that are compared or decoded at a time.
inline constexpr size_t kCompareBlock = 1024;

// A block of both sides as doubles, with the error of each element. A complex stands as its modulus. Where a
// side is not finite, both are 0.
struct RealPairs {
  RealPairs(Operand first, Operand second, size_t count, Masks masks);

  double a[2 * kCompareBlock], b[2 * kCompareBlock];  // complex values need the second half until they are reduced
  double error[kCompareBlock];
};

// Fills the block for real dtypes, with no regard to masks or values that are not finite. Returns whether every error
// is at most `kSentinel`.
bool decodeReals(Operand a, Operand b, size_t count, RealPairs& block);

}  // namespace tensordump::kernels
