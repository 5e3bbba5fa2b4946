#pragma once

#include "kernels/bounds.h"

// Errors that are too steady or too widespread for rounding, although each may be within its element's bound.
namespace tensordump::kernels {

struct Drift {
  // lib/native/drift.ts says what each amount is.
  enum class Kind { None, Scale, Offset, Noise, Scatter, Part, Slice };

  Kind kind = Kind::None;
  double amount = 0;
  double error = 0;            // the amount over the size of the values
  double axis = 0, index = 0;  // of a slice
};

Drift driftOf(std::span<const Point> sample, const Rule& rule, const Bounds& bounds);

// Whether most values are wholly unlike, but they and all errors are within about a rounding step of the largest value.
// A product that should be the identity looks like that, and so do wrong values beside an outlier.
bool mayBeCancellation(const Drift& drift, const Comparison& total, const Rule& rule, const Bounds& bounds);

}  // namespace tensordump::kernels
