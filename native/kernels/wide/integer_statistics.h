#pragma once

#include "kernels/wide/lanes.h"

// Statistics of bools and of integers of up to 16 bits, exactly and in integer lanes, of which a vector has more.
namespace tensordump::kernels::TENSORDUMP_WIDTH {

using Shorts = Vector<int16_t>;
using Words = Vector<uint32_t>;

// Codes are the values plus `kBias`, in the lanes that SSE2 orders: unsigned bytes, or signed shorts.
template <int Bits, bool Signed>
struct IntegerCodes {
  using Lane = std::conditional_t<Bits == 16, int16_t, uint8_t>;
  static constexpr int kBias = Bits == 16 ? (Signed ? 0 : -32768) : Signed << (Bits - 1);
  static TENSORDUMP_INLINE Vector<Lane> of(Vector<Lane> raw) { return (raw & Lane((1 << Bits) - 1)) ^ Lane(kBias); }
};

struct BoolCodes {
  using Lane = uint8_t;
  static constexpr int kBias = 0;
  static TENSORDUMP_INLINE Vector<Lane> of(Vector<Lane> raw) { return lesser(raw, splat<Lane>(1)); }
};

// The products of neighbouring lanes, added up modulo 2^32.
TENSORDUMP_INLINE Words pairProducts(Shorts a, Shorts b) {
#if defined(TENSORDUMP_AVX2)
  return (Words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
  return (Words)__builtin_ia32_pmaddwd128(a, b);
#else
  using Ints = Vector<int32_t>;
  return (Words)(((Ints)((Words)a << 16) >> 16) * ((Ints)((Words)b << 16) >> 16)) +
         (Words)(((Ints)a >> 16) * ((Ints)b >> 16));
#endif
}

TENSORDUMP_INLINE int32_t sumOf(Shorts lanes) { return fold<Fold::Sum>(pairProducts(lanes, splat<int16_t>(1))); }

// The sum of some vectors of codes, and of their squares. No lane overflows within `kVectors` of them.
template <class Lane>
struct Moments;

template <>
struct Moments<uint8_t> {
  static constexpr size_t kVectors = 64;
  Shorts sums{};
  Words squares{};

  TENSORDUMP_INLINE void add(Vector<uint8_t> codes) {
    const Shorts even = (Shorts)codes & 255, odd = (Shorts)((Vector<uint16_t>)codes >> 8);
    sums += even + odd;
    squares += pairProducts(even, even) + pairProducts(odd, odd);
  }
  TENSORDUMP_INLINE int32_t sum() const { return sumOf(sums); }
  TENSORDUMP_INLINE uint64_t sumOfSquares() const { return fold<Fold::Sum>(squares); }
};

template <>
struct Moments<int16_t> {
  static constexpr size_t kVectors = 1024;
  // The squares wrap, and the sum of their upper halves tells how often.
  Words sums{}, squares{}, uppers{};

  TENSORDUMP_INLINE void add(Shorts codes) {
    const Words pairs = pairProducts(codes, codes);
    sums += pairProducts(codes, splat<int16_t>(1));
    squares += pairs;
    uppers += pairs >> 16;
  }
  TENSORDUMP_INLINE int32_t sum() const { return fold<Fold::Sum>(sums); }
  TENSORDUMP_INLINE uint64_t sumOfSquares() const {
    return (uint64_t{fold<Fold::Sum>(uppers)} << 16) + fold<Fold::Sum>(squares - (uppers << 16));
  }
};

template <class Codes>
Stats integerStatistics(std::span<const std::byte> values) {
  using Lane = typename Codes::Lane;
  using V = Vector<Lane>;
  using Exact = __int128;
  const size_t count = values.size() / sizeof(Lane), whole = count - count % kLanes<Lane>;
  if (count == 0) return {};

  V min = splat(std::numeric_limits<Lane>::max()), max = splat(std::numeric_limits<Lane>::min());
  int64_t zeros = 0, sum = 0;
  Exact squares = 0;
  for (size_t at = 0; at < whole;) {
    Moments<Lane> moments;
    V zeroLanes{};
    for (const size_t end = std::min(whole, at + Moments<Lane>::kVectors * kLanes<Lane>); at < end;
         at += kLanes<Lane>) {
      readAhead(&values[at * sizeof(Lane)]);
      const V codes = Codes::of(load<V>(&values[at * sizeof(Lane)]));
      zeroLanes -= (V)(codes == Lane(Codes::kBias));
      min = lesser(min, codes);
      max = greater(max, codes);
      moments.add(codes);
    }
    Moments<Lane> zeroCounts;
    zeroCounts.add(zeroLanes);
    zeros += zeroCounts.sum();
    sum += moments.sum();
    squares += moments.sumOfSquares();
  }
  int least = fold<Fold::Least>(min), greatest = fold<Fold::Greatest>(max);
  for (size_t at = whole; at < count; at++) {
    const int code = Codes::of(splat(load<Lane>(&values[at * sizeof(Lane)])))[0];
    zeros += code == Codes::kBias;
    least = std::min(least, code);
    greatest = std::max(greatest, code);
    sum += code;
    squares += code * code;
  }

  Stats stats;
  stats.count = count;
  stats.zeros = zeros;
  stats.min = least - Codes::kBias;
  stats.max = greatest - Codes::kBias;
  stats.mean = (sum - Codes::kBias * static_cast<int64_t>(count)) / stats.count;
  stats.std = std::sqrt(static_cast<double>(squares * count - Exact{sum} * sum)) / stats.count;
  return stats;
}

}  // namespace tensordump::kernels::TENSORDUMP_WIDTH
