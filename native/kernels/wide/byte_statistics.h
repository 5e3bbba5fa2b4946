#pragma once

#include "kernels/wide/lanes.h"

// Statistics of bool, int8 and uint8, exactly and in integer lanes, of which a vector has four times as many.
namespace tensordump::kernels::TENSORDUMP_WIDTH {

// Adds neighbouring lanes into lanes of twice the size.
template <class Wide, class V>
TENSORDUMP_INLINE Vector<Wide> pairSums(V lanes) {
  constexpr int kHalf = sizeof(Wide) * 4;
  return ((Vector<Wide>)lanes & ((1 << kHalf) - 1)) + ((Vector<Wide>)lanes >> kHalf);
}

inline Stats byteStatistics(Dtype dtype, std::span<const std::byte> values) {
  using Bytes = Vector<uint8_t>;
  using Words = Vector<uint16_t>;
  // The most vectors whose sum a 16-bit lane holds.
  constexpr size_t kRound = 128 * kVectorBytes;
  if (values.empty()) return {};
  const uint8_t bias = dtype == Dtype::Int8 ? 128 : 0;
  const uint8_t ceiling = dtype == Dtype::Bool ? 1 : 255;

  Bytes min = splat<uint8_t>(255), max{};
  uint64_t zeros = 0, sum = 0, squares = 0;
  const size_t whole = values.size() - values.size() % kVectorBytes;
  for (size_t at = 0; at < whole;) {
    Bytes zeroLanes{};
    Words sumLanes{};
    Vector<uint32_t> squareLanes{};
    for (const size_t end = std::min(whole, at + kRound); at < end; at += kVectorBytes) {
      const auto raw = load<Bytes>(values.data() + at);
      const Bytes lanes = lesser(raw ^ bias, splat(ceiling));
      zeroLanes -= (Bytes)(raw == 0);
      min = lesser(min, lanes);
      max = greater(max, lanes);
      const Words even = (Words)lanes & 255, odd = (Words)lanes >> 8;
      sumLanes += even + odd;
      squareLanes += pairSums<uint32_t>(even * even) + pairSums<uint32_t>(odd * odd);
    }
    zeros += fold<Fold::Sum>(pairSums<uint32_t>(pairSums<uint16_t>(zeroLanes)));
    sum += fold<Fold::Sum>(pairSums<uint32_t>(sumLanes));
    squares += fold<Fold::Sum>(squareLanes);
  }
  int least = fold<Fold::Least>(min), greatest = fold<Fold::Greatest>(max);
  for (const std::byte raw : values.subspan(whole)) {
    const int value = std::min<int>(static_cast<uint8_t>(raw) ^ bias, ceiling);
    zeros += raw == std::byte{0};
    least = std::min(least, value);
    greatest = std::max(greatest, value);
    sum += value;
    squares += value * value;
  }

  using Exact = unsigned __int128;
  Stats stats;
  stats.count = values.size();
  stats.zeros = zeros;
  stats.min = least - bias;
  stats.max = greatest - bias;
  stats.mean = (static_cast<double>(sum) - bias * stats.count) / stats.count;
  stats.std = std::sqrt(static_cast<double>(Exact{squares} * values.size() - Exact{sum} * sum)) / stats.count;
  return stats;
}

}  // namespace tensordump::kernels::TENSORDUMP_WIDTH
