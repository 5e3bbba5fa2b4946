#pragma once

#include "kernels/wide/decode.h"

namespace tensordump::kernels::TENSORDUMP_WIDTH {

static_assert(kCompareBlock <= kBlock<double>);

// Unless it is `Careful`, it is right only for values that pass `isOrdinary`.
template <class T, bool Careful>
struct Errors {
  using V = Vector<T>;
  V atol, rtol;
  V maxExcess = splat(-kInfinity<T>);
  V maxError{}, maxRel{}, magnitude{}, peak{};
  V aa{}, bb{}, cross{}, errors{}, typicalSquares{};
  Mask<T> differing{}, typical{};

  static TENSORDUMP_INLINE V keep(V lanes, Mask<T> mask) { return (V)((Mask<T>)lanes & mask); }

  TENSORDUMP_INLINE void add(V a, V b) {
    V error;
    if constexpr (Careful) {
      const Mask<T> finite = (absolute(a) < kInfinity<T>)&(absolute(b) < kInfinity<T>);
      const Mask<T> unlike = ~(finite | (a == b) | ((a != a) & (b != b)));
      a = keep(a, finite);
      b = keep(b, finite);
      const Mask<T> counts = finite & (b > -kSentinel) & ((b < kSentinel) | (a != b));
      typical -= counts;
      typicalSquares += keep(b * b, counts);
      peak = greater(keep(greater(absolute(a), absolute(b)), counts), peak);
      aa += a * a;
      cross += a * b;
      error = absolute(a - b) + keep(splat(kInfinity<T>), unlike);
    } else {
      // With bb and the errors this gives aa and ab, and a cosine near 1 that float's rounding does not blur.
      cross += (a - b) * b;
      error = absolute(a - b);
    }
    bb += b * b;
    errors += (a - b) * (a - b);
    const V larger = greaterSize(absolute(a), absolute(b));
    const V excess = error - rtol * absolute(b);
    differing -= excess > atol;
    magnitude = greaterSize(larger, magnitude);
    maxError = greaterSize(error, maxError);
    maxExcess = greater(excess, maxExcess);
    maxRel = greater(error / larger, maxRel);
  }
};

// The greatest T that is no greater, which a T exceeds exactly if it exceeds the value.
template <class T>
T roundedDown(double value) {
  const T nearest = std::min<double>(value, std::numeric_limits<T>::max());
  if constexpr (std::is_same_v<T, float>) {
    if (nearest > value) return std::bit_cast<float>(std::bit_cast<uint32_t>(nearest) - 1);
  }
  return nearest;
}

template <class T, bool Careful>
void measureErrors(const std::byte* a, const std::byte* b, int count, Tolerance tolerance, Comparison& block) {
  constexpr int kStep = kLanes<T>;
  Errors<T, Careful> lanes{splat(roundedDown<T>(tolerance.atol)), splat(roundedDown<T>(tolerance.rtol))};
  int left = count;
  for (; left >= kStep; left -= kStep, a += kVectorBytes, b += kVectorBytes) {
    lanes.add(load<Vector<T>>(a), load<Vector<T>>(b));
  }
  if (left > 0) lanes.add(loadSome<T>(a, left, 0), loadSome<T>(b, left, 0));

  block.count = count;
  block.differing = fold<Fold::Sum>(lanes.differing);
  block.typical = Careful ? fold<Fold::Sum>(lanes.typical) - (left > 0 ? kStep - left : 0) : count;
  block.magnitude = fold<Fold::Greatest>(lanes.magnitude);
  block.peak = Careful ? fold<Fold::Greatest>(lanes.peak) : block.magnitude;
  block.maxRel = fold<Fold::Greatest>(lanes.maxRel);
  block.maxError.amount = fold<Fold::Greatest>(lanes.maxError);
  block.maxExcess.amount = fold<Fold::Greatest>(lanes.maxExcess);
  const double bb = fold<Fold::Sum>(lanes.bb), cross = fold<Fold::Sum>(lanes.cross);
  const double errors = fold<Fold::Sum>(lanes.errors);
  if constexpr (Careful) {
    block.sums = {fold<Fold::Sum>(lanes.aa), bb, cross, errors, fold<Fold::Sum>(lanes.typicalSquares)};
  } else {
    block.sums = {bb + 2 * cross + errors, bb, bb + cross, errors, bb};
  }
}

// All finite, no sentinel, no square that vanishes in a float, and neither side so small that it is lost beside the
// other.
inline bool isOrdinary(const Comparison& block) {
  const auto squarable = [](double size) { return size == 0 || size > 0x1p-48; };
  return block.magnitude < kSentinel && squarable(block.magnitude) && squarable(block.maxError.amount) &&
         std::isfinite(block.sums.errors) && block.sums.aa >= block.sums.bb / 4 && block.sums.bb >= block.sums.aa / 4;
}

template <class T, bool Careful>
void compareBlockAs(Operand first, Operand second, size_t count, Tolerance tolerance, Comparison& block) {
  Scratch<T> scratchA, scratchB;
  const std::byte* a = decodeBlock(first.dtype, first.values, count, scratchA);
  const std::byte* b = decodeBlock(second.dtype, second.values, count, scratchB);
  measureErrors<T, Careful>(a, b, count, tolerance, block);
}

inline Comparison compareBlock(Operand a, Operand b, size_t count, Tolerance tolerance) {
  Comparison block;
  if (fitsFloat(a.dtype) && fitsFloat(b.dtype)) {
    compareBlockAs<float, false>(a, b, count, tolerance, block);
  } else {
    compareBlockAs<double, false>(a, b, count, tolerance, block);
  }
  if (!isOrdinary(block)) compareBlockAs<double, true>(a, b, count, tolerance, block);
  return block;
}

}  // namespace tensordump::kernels::TENSORDUMP_WIDTH
