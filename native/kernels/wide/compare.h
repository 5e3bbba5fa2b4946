#pragma once

#include "kernels/wide/decode.h"

namespace tensordump::kernels::TENSORDUMP_WIDTH {

static_assert(kCompareBlock <= kBlock<double>);

template <class T>
TENSORDUMP_INLINE Doubles loadDoubles(const std::byte* from) {
#ifdef TENSORDUMP_AVX2
  if constexpr (std::is_same_v<T, float>) return _mm256_cvtps_pd(load<__m128>(from));
#endif
  return __builtin_convertvector(load<Vector<T, kLanes<double>>>(from), Doubles);
}

// Unless it is `Careful`, it is right only for finite values below the size of a sentinel.
template <bool Careful>
struct Errors {
  Doubles atol, rtol;
  Doubles maxExcess = splat(-kInfinity<double>);
  Doubles maxError{}, maxRel{}, magnitude{};
  Doubles aa{}, bb{}, ab{}, errors{}, typicalSquares{};
  Mask<double> differing{}, typical{};

  TENSORDUMP_INLINE void add(Doubles a, Doubles b) {
    [[maybe_unused]] Mask<double> finite, unlike;
    if constexpr (Careful) {
      finite = (absolute(a) < kInfinity<double>)&(absolute(b) < kInfinity<double>);
      unlike = ~(finite | (a == b) | ((a != a) & (b != b)));
      a = (Doubles)((Mask<double>)a & finite);
      b = (Doubles)((Mask<double>)b & finite);
    }
    Doubles error = absolute(a - b);
    aa += a * a;
    bb += b * b;
    ab += a * b;
    errors += error * error;
    if constexpr (Careful) {
      const Mask<double> counts = finite & (b > -kSentinel) & ((b < kSentinel) | (a != b));
      typical -= counts;
      typicalSquares += (Doubles)((Mask<double>)(b * b) & counts);
      error = (Doubles)((Mask<double>)error | (unlike & (Mask<double>)splat(kInfinity<double>)));
    }
    const Doubles larger = greater(absolute(a), absolute(b));
    const Doubles excess = error - rtol * absolute(b);
    differing -= excess > atol;
    magnitude = greater(larger, magnitude);
    maxError = greater(error, maxError);
    maxExcess = greater(excess, maxExcess);
    maxRel = greater(error / larger, maxRel);
  }
};

template <class T, bool Careful>
Comparison measureErrors(const std::byte* a, const std::byte* b, size_t count, Tolerance tolerance) {
  constexpr size_t kStep = kLanes<double>;
  Errors<Careful> lanes{splat(tolerance.atol), splat(tolerance.rtol)};
  size_t i = 0;
  for (; i + kStep <= count; i += kStep)
    lanes.add(loadDoubles<T>(a + i * sizeof(T)), loadDoubles<T>(b + i * sizeof(T)));
  size_t padding = 0;
  if (i < count) {
    padding = kStep - (count - i);
    lanes.add(widen(loadSome<T>(a + i * sizeof(T), count - i, 0)).parts[0],
              widen(loadSome<T>(b + i * sizeof(T), count - i, 0)).parts[0]);
  }

  Comparison block;
  block.count = count;
  block.differing = fold<Fold::Sum>(lanes.differing);
  block.typical = Careful ? fold<Fold::Sum>(lanes.typical) - padding : count;
  block.magnitude = fold<Fold::Greatest>(lanes.magnitude);
  block.maxRel = fold<Fold::Greatest>(lanes.maxRel);
  block.maxError.amount = fold<Fold::Greatest>(lanes.maxError);
  block.maxExcess.amount = fold<Fold::Greatest>(lanes.maxExcess);
  block.sums = {fold<Fold::Sum>(lanes.aa), fold<Fold::Sum>(lanes.bb), fold<Fold::Sum>(lanes.ab),
                fold<Fold::Sum>(lanes.errors), fold<Fold::Sum>(Careful ? lanes.typicalSquares : lanes.bb)};
  return block;
}

template <class T>
Comparison compareBlockAs(Operand first, Operand second, size_t count, Tolerance tolerance) {
  Scratch<T> scratchA, scratchB;
  const std::byte* a = decodeBlock(first.dtype, first.values, count, scratchA);
  const std::byte* b = decodeBlock(second.dtype, second.values, count, scratchB);
  // The last value is the likeliest to be masked, and saves a pass that would fail.
  if (std::abs(load<T>(b + (count - 1) * sizeof(T))) < kSentinel) {
    const Comparison block = measureErrors<T, false>(a, b, count, tolerance);
    if (block.magnitude < kSentinel && std::isfinite(block.sums.errors)) return block;
  }
  return measureErrors<T, true>(a, b, count, tolerance);
}

inline Comparison compareBlock(Operand a, Operand b, size_t count, Tolerance tolerance) {
  return fitsFloat(a.dtype) && fitsFloat(b.dtype) ? compareBlockAs<float>(a, b, count, tolerance)
                                                  : compareBlockAs<double>(a, b, count, tolerance);
}

}  // namespace tensordump::kernels::TENSORDUMP_WIDTH
