#pragma once

#include "kernels/wide/byte_statistics.h"
#include "kernels/wide/decode.h"

// Each block is summed in doubles, about a pivot that is one of its own finite values. That keeps the spread accurate
// however far the values lie from zero, and the pivot can stand in for any lane that must not count.
namespace tensordump::kernels::TENSORDUMP_WIDTH {

enum class Wanted { Finite, NaN, Infinite };

template <Wanted What, class T>
TENSORDUMP_INLINE Mask<T> matches(Vector<T> lanes) {
  if constexpr (What == Wanted::Finite) return absolute(lanes) < kInfinity<T>;
  if constexpr (What == Wanted::NaN) return lanes != lanes;
  if constexpr (What == Wanted::Infinite) return absolute(lanes) == kInfinity<T>;
}

// The index of the first such value, or `count`.
template <Wanted What, class T>
size_t findFirst(const std::byte* values, size_t count) {
  size_t i = 0;
  while (i + kLanes<T> <= count && !any(matches<What, T>(load<Vector<T>>(values + i * sizeof(T))))) i += kLanes<T>;
  while (i < count && !matches<What, T>(splat(load<T>(values + i * sizeof(T))))[0]) i++;
  return i;
}

// How much a pass guards against. A block gets the cheapest pass that proves right for it.
enum class Pass {
  Plain,    // sums about zero, which is accurate unless the spread is tiny beside the mean
  Shifted,  // sums about the pivot
  Masked,   // and leaves out what is not finite
};

template <class T, Pass How>
struct Tally {
  static constexpr size_t kParts = sizeof(double) / sizeof(T);
  Vector<T> pivot, min, max;
  Doubles widePivot;
  Mask<T> zeros{}, finite{}, posInf{}, negInf{};
  // Two sets take turns, so that an addition does not wait for the one before.
  Doubles sum[2][kParts]{}, squares[2][kParts]{};

  template <size_t Set>
  TENSORDUMP_INLINE void add(const std::byte* from) {
    auto lanes = load<Vector<T>>(from);
    zeros -= lanes == 0;
    if constexpr (How == Pass::Masked) {
      const Mask<T> isFinite = matches<Wanted::Finite, T>(lanes);
      finite -= isFinite;
      posInf -= lanes == kInfinity<T>;
      negInf -= lanes == -kInfinity<T>;
      lanes = isFinite ? lanes : pivot;
    }
    min = lesser(min, lanes);
    max = greater(max, lanes);
#pragma GCC unroll 2
    for (size_t part = 0; part < kParts; part++) {
      // Splitting a wide register costs more than loading its halves again.
      constexpr bool kReload = kVectorBytes > 16 && How != Pass::Masked;
      Doubles wide = kReload ? loadDoubles<T>(from + part * kVectorBytes / 2) : widen(lanes, part);
      if constexpr (How != Pass::Plain) wide -= widePivot;
      sum[Set][part] += wide;
      squares[Set][part] += wide * wide;
    }
  }

  static TENSORDUMP_INLINE double total(const Doubles (&sets)[2][kParts]) {
    Doubles all = sets[0][0] + sets[1][0];
    if constexpr (kParts == 2) all += sets[0][1] + sets[1][1];
    return fold<Fold::Sum>(all);
  }
};

// A plain pass takes whole vectors only, having no value to pad with.
template <class T, Pass How>
void tally(const std::byte* values, int count, Stats& stats) {
  constexpr int kStep = kLanes<T>;
  const int first = How == Pass::Masked ? findFirst<Wanted::Finite, T>(values, count) : 0;
  const T pivot = first < count ? load<T>(values + first * sizeof(T)) : 0;
  Tally<T, How> tally{splat(pivot), splat(pivot), splat(pivot), splat<double>(pivot)};
  int left = count;
  for (; left >= 2 * kStep; left -= 2 * kStep, values += 2 * kVectorBytes) {
    tally.template add<0>(values);
    tally.template add<1>(values + kVectorBytes);
  }
  if (left >= kStep) {
    tally.template add<0>(values);
    left -= kStep;
    values += kVectorBytes;
  }
  const int padding = left > 0 ? kStep - left : 0;
  if (How != Pass::Plain && left > 0) {
    const Vector<T> rest = loadSome(values, left, pivot);
    tally.template add<1>(reinterpret_cast<const std::byte*>(&rest));
  }

  stats.count = count;
  stats.zeros = fold<Fold::Sum>(tally.zeros) - (pivot == 0 ? padding : 0);
  double finite = count;
  if constexpr (How == Pass::Masked) {
    finite = fold<Fold::Sum>(tally.finite) - padding;
    stats.posInf = fold<Fold::Sum>(tally.posInf);
    stats.negInf = fold<Fold::Sum>(tally.negInf);
    stats.nan = count - finite - stats.posInf - stats.negInf;
  }
  stats.min = fold<Fold::Least>(tally.min);
  stats.max = fold<Fold::Greatest>(tally.max);
  finite = std::max(finite, 1.0);
  const double sum = tally.total(tally.sum), shift = How == Pass::Plain ? 0 : pivot;
  stats.mean = sum == 0 ? shift : (shift * finite + sum) / finite;
  stats.std = std::sqrt(std::max(tally.total(tally.squares) * finite - sum * sum, 0.0)) / finite;
}

// Takes the mean and spread again, on a scaled copy, for doubles whose squares are out of range.
inline void rescale(Stats& stats, const std::byte* values, size_t count, double scale) {
  Scratch<double> scaled;
  for (size_t i = 0; i < count; i++) scaled.values[i] = load<double>(values + i * sizeof(double)) * scale;
  Stats again;
  tally<double, Pass::Masked>(reinterpret_cast<const std::byte*>(scaled.values), count, again);
  stats.mean = std::clamp(again.mean / scale, stats.min, stats.max);
  stats.std = std::min(again.std / scale, std::max(-stats.min, stats.max));
}

inline bool spreadIsTiny(const Stats& stats) { return stats.std < std::abs(stats.mean) * 0x1p-7; }

// Fills a fresh `stats` for a block, starting with `pass`. Returns the pass that it needed: a tensor tends to go on as
// it began, so the next block starts there.
template <class T>
Pass blockStatistics(const std::byte* values, size_t count, Pass pass, Stats& stats) {
  if (pass == Pass::Plain) {
    tally<T, Pass::Plain>(values, count, stats);
    if (spreadIsTiny(stats)) pass = Pass::Shifted;
  }
  if (pass == Pass::Shifted) tally<T, Pass::Shifted>(values, count, stats);
  if (pass == Pass::Masked || !std::isfinite(stats.std)) tally<T, Pass::Masked>(values, count, stats);
  if constexpr (std::is_same_v<T, double>) {
    const double scale = safeScale(std::max(-stats.min, stats.max));
    if (scale != 1) rescale(stats, values, count, scale);
  }
  if (stats.nan + stats.posInf + stats.negInf > 0) return Pass::Masked;
  return spreadIsTiny(stats) ? Pass::Shifted : Pass::Plain;
}

template <class Part>
const std::byte* moduli(const std::byte* from, size_t count, Scratch<double>& scratch) {
  for (size_t i = 0; i < count; i++, from += 2 * sizeof(Part)) {
    scratch.values[i] = modulus(load<Part>(from), load<Part>(from + sizeof(Part)));
  }
  return reinterpret_cast<const std::byte*>(scratch.values);
}

// What the statistics are taken of: real values as they are, and complex ones by their magnitudes.
template <class T>
const std::byte* measures(Dtype dtype, const std::byte* from, size_t count, Scratch<T>& scratch) {
  if constexpr (std::is_same_v<T, double>) {
    if (dtype == Dtype::Complex64) return moduli<float>(from, count, scratch);
    if (dtype == Dtype::Complex128) return moduli<double>(from, count, scratch);
  }
  return decodeBlock(dtype, from, count, scratch);
}

template <class T>
Stats statisticsAs(Dtype dtype, std::span<const std::byte> values) {
  const int shift = std::countr_zero(elementBytes(dtype));
  const size_t total = values.size() >> shift;
  Scratch<T> scratch;
  Stats stats;
  Pass pass = Pass::Plain;
  for (size_t at = 0; at < total; at += kBlock<T>) {
    const size_t count = std::min(kBlock<T>, total - at);
    const std::byte* block = measures(dtype, values.data() + (at << shift), count, scratch);
    Stats later;
    Stats& own = at == 0 ? stats : later;
    pass = blockStatistics<T>(block, count, count < kBlock<T> ? std::max(pass, Pass::Shifted) : pass, own);
    if (own.nan > 0 && stats.firstNaN < 0) own.firstNaN = findFirst<Wanted::NaN, T>(block, count);
    if (own.posInf + own.negInf > 0 && stats.firstInf < 0) own.firstInf = findFirst<Wanted::Infinite, T>(block, count);
    if (at > 0) merge(stats, later);
  }
  return stats;
}

inline Stats statistics(Dtype dtype, std::span<const std::byte> values) {
  if (dtype == Dtype::Bool || dtype == Dtype::Int8 || dtype == Dtype::Uint8) return byteStatistics(dtype, values);
  return fitsFloat(dtype) && !isComplex(dtype) ? statisticsAs<float>(dtype, values)
                                               : statisticsAs<double>(dtype, values);
}

}  // namespace tensordump::kernels::TENSORDUMP_WIDTH
