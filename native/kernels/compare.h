#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "format/dtype.h"
#include "kernels/masks.h"

// The comparison of two runs of elements, of which b is the reference. An element's error is |a - b|. It is 0 between
// two NaNs or equal infinities, and infinite between one of those and anything else.
namespace tensordump::kernels {

struct Operand {
  Dtype dtype;
  const std::byte* values;

  Operand from(size_t index) const { return {dtype, values + index * elementBytes(dtype)}; }
};

// A chunk of a pair, which starts at its element `first`.
struct Chunk {
  Operand a, b;
  uint64_t first;
  size_t count;
};

// An element differs if its excess, which is its error less rtol * |b|, is over atol. Both are finite.
struct Tolerance {
  double atol;
  double rtol;
  Masks masks{};  // two of these that stand for each other have no error
};

// The two parts of a complex, or a real rounded to a double and what the rounding took from a 64-bit integer.
struct Element {
  double first = 0;
  double second = 0;
};

// The first element at which some amount is greatest.
struct Argmax {
  double amount = -std::numeric_limits<double>::infinity();
  double index = 0;
  Element a, b;
};

// Sums of products, over the elements that are finite on both sides.
struct Sums {
  double aa = 0, bb = 0, ab = 0, errors = 0;
  double typical = 0;  // bb without sentinels
};

// A sentinel is a value of at least this magnitude that is negative, or the same on both sides. It may be a mask or
// another fill value, so it widens no bound but its own.
inline constexpr double kSentinel = 8192;

struct Comparison {
  double count = 0;
  double differing = 0;
  double typical = 0;    // elements that are finite on both sides, and no sentinel
  double magnitude = 0;  // the largest among those that are finite on both sides
  double peak = 0;       // and among the typical ones
  double maxRel = 0;     // error / max(|a|, |b|)
  Argmax maxError;       // only its amount is set if that is 0
  Argmax maxExcess;      // only its amount, which is at most atol, is set if no element differs
  Sums sums;             // of values times safeScale(magnitude)

  // The most that rounding noise goes by: the peak, or `reach` times b's root mean square if that is less.
  double scale(double reach) const;
  double cosine() const;
  // In decibels.
  double signalToNoise() const;
};

Comparison compare(Operand a, Operand b, size_t count, Tolerance tolerance);

// Takes `next` if its amount is greater. Its index counts from `offset`.
void keepGreater(Argmax& best, const Argmax& next, double offset);

// Extends `total` by the elements that follow it.
void merge(Comparison& total, const Comparison& next);

}  // namespace tensordump::kernels
