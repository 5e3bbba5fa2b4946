#pragma once

#include "kernels/wide/decode.h"

namespace tensordump::kernels::TENSORDUMP_WIDTH {

static_assert(kCompareBlock <= kBlock<double>);

// Unless it is `Guarded`, it is right only for finite values that are no sentinels.
template <class T, bool Guarded>
struct Errors {
  using V = Vector<T>;
  // Otherwise aa and ab come from bb and the errors, which gives a cosine near 1 that float's rounding does not blur.
  static constexpr bool kDirectSums = Guarded && std::is_same_v<T, double>;
  V atol, rtol;
  V maxExcess{}, maxError{}, maxRel{}, magnitude{}, peak{};
  V aa{}, bb{}, cross{}, errors{}, typicalSquares{};
  Counter<T> differing{}, typical{};

  static TENSORDUMP_INLINE V keep(V lanes, Mask<T> mask) { return (V)((Mask<T>)lanes & mask); }

  TENSORDUMP_INLINE void add(V a, V b) {
    V error;
    if constexpr (Guarded) {
      const Mask<T> finite = (absolute(a) < kInfinity<T>)&(absolute(b) < kInfinity<T>);
      const Mask<T> equal = a == b, unlike = ~(finite | equal | ((a != a) & (b != b)));
      a = keep(a, finite);
      b = keep(b, finite);
      const Mask<T> counts = finite & (b > T(-kSentinel)) & ((b < T(kSentinel)) | ~equal);
      typical.add(counts);
      typicalSquares += keep(b, counts) * b;
      peak = greaterSize(keep(greaterSize(absolute(a), absolute(b)), counts), peak);
      error = absolute(a - b) + keep(splat(kInfinity<T>), unlike);
    } else {
      error = absolute(a - b);
    }
    if constexpr (kDirectSums) aa += a * a;
    cross += (kDirectSums ? a : a - b) * b;
    bb += b * b;
    errors += (a - b) * (a - b);
    const V larger = greaterSize(absolute(a), absolute(b));
    const V excess = error - rtol * absolute(b);
    differing.add(excess > atol);
    magnitude = greaterSize(larger, magnitude);
    maxError = greaterSize(error, maxError);
    maxExcess = greaterSize(excess, maxExcess);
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

template <class T, bool Guarded>
void measureErrors(Operand first, Operand second, int count, Tolerance tolerance, Comparison& block) {
  constexpr int kStep = kLanes<T>;
  Scratch<T> scratchA, scratchB;
  const std::byte* a = decodeBlock(first.dtype, first.values, count, scratchA);
  const std::byte* b = decodeBlock(second.dtype, second.values, count, scratchB);
  Errors<T, Guarded> lanes{splat(roundedDown<T>(tolerance.atol)), splat(roundedDown<T>(tolerance.rtol))};
  int left = count;
  for (; left >= kStep; left -= kStep, a += kVectorBytes, b += kVectorBytes) {
    lanes.add(load<Vector<T>>(a), load<Vector<T>>(b));
  }
  if (left > 0) lanes.add(decodeUpTo(AsStored<T>{}, a, left), decodeUpTo(AsStored<T>{}, b, left));

  block.count = count;
  block.differing = lanes.differing.total();
  block.typical = Guarded ? lanes.typical.total() - (left > 0 ? kStep - left : 0) : count;
  block.magnitude = fold<Fold::Greatest>(lanes.magnitude);
  block.peak = Guarded ? fold<Fold::Greatest>(lanes.peak) : block.magnitude;
  block.maxRel = fold<Fold::Greatest>(lanes.maxRel);
  block.maxError.amount = fold<Fold::Greatest>(lanes.maxError);
  block.maxExcess.amount = fold<Fold::Greatest>(lanes.maxExcess);
  const double bb = fold<Fold::Sum>(lanes.bb), cross = fold<Fold::Sum>(lanes.cross);
  const double errors = fold<Fold::Sum>(lanes.errors);
  const double typical = Guarded ? fold<Fold::Sum>(lanes.typicalSquares) : bb;
  if constexpr (Errors<T, Guarded>::kDirectSums) {
    block.sums = {fold<Fold::Sum>(lanes.aa), bb, cross, errors, typical};
  } else {
    block.sums = {bb + 2 * cross + errors, bb, bb + cross, errors, typical};
  }
}

// The least care that a block with these figures needs. Figures taken with too little care ask for more.
inline Care careFor(const Comparison& block, bool floats) {
  const Sums& sums = block.sums;
  const bool squaresFit = block.magnitude < 0x1p56 && (block.peak == 0 || sums.typical > 0x1p-96) &&
                          (block.maxError.amount == 0 || block.maxError.amount > 0x1p-48);
  const bool neitherIsLost = sums.aa >= sums.bb / 4 && sums.bb >= sums.aa / 4;
  if ((floats && !squaresFit) || !std::isfinite(sums.errors) || !neitherIsLost) return Care::Doubles;
  return block.magnitude < kSentinel && block.typical == block.count ? Care::None : Care::Guards;
}

inline Comparison compareBlock(Operand a, Operand b, size_t count, Tolerance tolerance, Care& care) {
  const bool floats = fitsFloat(a.dtype) && fitsFloat(b.dtype);
  Comparison block;
  if (care == Care::None) {
    (floats ? measureErrors<float, false> : measureErrors<double, false>)(a, b, count, tolerance, block);
    if (careFor(block, floats) == Care::None) return block;
  }
  if (floats && care != Care::Doubles) {
    measureErrors<float, true>(a, b, count, tolerance, block);
    if (care = careFor(block, floats); care != Care::Doubles) return block;
  }
  measureErrors<double, true>(a, b, count, tolerance, block);
  care = careFor(block, floats);
  return block;
}

}  // namespace tensordump::kernels::TENSORDUMP_WIDTH
