#pragma once

#include "kernels/bounds.h"

// Errors that are too steady or too widespread for rounding, although each may be within its element's bound.
namespace tensordump::kernels {

struct Drift {
  // lib/native/drift.ts says what each amount is.
  enum class Kind { None, Scale, Offset, Noise, Scatter };

  Kind kind = Kind::None;
  double amount = 0;
  double error = 0;  // the amount over the size of the values
};

Drift driftOf(std::span<const Point> sample, const Rule& rule, const Bounds& bounds);

}  // namespace tensordump::kernels
