#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "format/dtype.h"

namespace tensordump::kernels {

constexpr bool isComplex(Dtype dtype) { return dtype == Dtype::Complex64 || dtype == Dtype::Complex128; }

// The bytes of a real element, or of either part of a complex one.
constexpr size_t partBytes(Dtype dtype) { return elementBytes(dtype) / (isComplex(dtype) ? 2 : 1); }

// NaN if either part is, otherwise infinite if either part is, and otherwise finite.
inline double modulus(double real, double imaginary) {
  if (imaginary == 0) return std::abs(real);
  const double square = real * real + imaginary * imaginary;
  if (!(square < 0x1p-900 || square > 0x1p900)) return std::sqrt(square);
  if (std::isinf(real) || std::isinf(imaginary)) return std::numeric_limits<double>::infinity();
  return std::min(std::hypot(real, imaginary), std::numeric_limits<double>::max());
}

}  // namespace tensordump::kernels
