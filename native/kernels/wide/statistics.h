#pragma once

#include "kernels/wide/byte_statistics.h"
#include "kernels/wide/decode.h"

// Each block is summed in doubles as offsets from a pivot, which is one of its own finite values. That keeps the spread
// accurate however far the values lie from zero, and the pivot can stand in for any lane that must not count.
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

// Unless it is `Careful`, a value that is not finite makes the sums so too.
template <class T, bool Careful>
struct Tally {
  static constexpr size_t kParts = Widened<T>::kParts;
  Vector<T> pivot, min, max;
  Doubles widePivot;
  Mask<T> zeros{}, finite{}, posInf{}, negInf{};
  // Two sets take turns, so that an addition does not wait for the one before.
  Doubles sum[2][kParts]{}, squares[2][kParts]{};

  template <size_t Set>
  TENSORDUMP_INLINE void add(Vector<T> lanes) {
    zeros -= lanes == 0;
    if constexpr (Careful) {
      const Mask<T> isFinite = matches<Wanted::Finite, T>(lanes);
      finite -= isFinite;
      posInf -= lanes == kInfinity<T>;
      negInf -= lanes == -kInfinity<T>;
      lanes = isFinite ? lanes : pivot;
    }
    min = lesser(min, lanes);
    max = greater(max, lanes);
    const Widened<T> wide = widen(lanes);
#pragma GCC unroll 2
    for (size_t part = 0; part < kParts; part++) {
      const Doubles offset = wide.parts[part] - widePivot;
      sum[Set][part] += offset;
      squares[Set][part] += offset * offset;
    }
  }

  static TENSORDUMP_INLINE double total(const Doubles (&sets)[2][kParts]) {
    Doubles all = sets[0][0] + sets[1][0];
    if constexpr (kParts == 2) all += sets[0][1] + sets[1][1];
    return fold<Fold::Sum>(all);
  }
};

template <class T, bool Careful>
Stats tally(const std::byte* values, size_t count, T pivot) {
  Tally<T, Careful> tally{splat(pivot), splat(pivot), splat(pivot), splat<double>(pivot)};
  size_t i = 0;
  for (; i + 2 * kLanes<T> <= count; i += 2 * kLanes<T>) {
    tally.template add<0>(load<Vector<T>>(values + i * sizeof(T)));
    tally.template add<1>(load<Vector<T>>(values + i * sizeof(T) + kVectorBytes));
  }
  if (i + kLanes<T> <= count) {
    tally.template add<0>(load<Vector<T>>(values + i * sizeof(T)));
    i += kLanes<T>;
  }
  size_t padding = 0;
  if (i < count) {
    padding = kLanes<T> - (count - i);
    tally.template add<1>(loadSome(values + i * sizeof(T), count - i, pivot));
  }

  Stats stats;
  stats.count = count;
  stats.zeros = fold<Fold::Sum>(tally.zeros) - (pivot == 0 ? padding : 0);
  double finite = count;
  if constexpr (Careful) {
    finite = fold<Fold::Sum>(tally.finite) - padding;
    stats.posInf = fold<Fold::Sum>(tally.posInf);
    stats.negInf = fold<Fold::Sum>(tally.negInf);
    stats.nan = count - finite - stats.posInf - stats.negInf;
    if (finite == 0) return stats;
  }
  stats.min = fold<Fold::Least>(tally.min);
  stats.max = fold<Fold::Greatest>(tally.max);
  const double sum = tally.total(tally.sum);
  stats.mean = (pivot * finite + sum) / finite;
  if (sum == 0) stats.mean = pivot;
  stats.std = std::sqrt(std::max((tally.total(tally.squares) - sum * (sum / finite)) / finite, 0.0));
  return stats;
}

template <class T>
Stats tallyCarefully(const std::byte* values, size_t count) {
  const size_t at = findFirst<Wanted::Finite, T>(values, count);
  return tally<T, true>(values, count, at < count ? load<T>(values + at * sizeof(T)) : 0);
}

// Takes the mean and spread again, on a scaled copy, for doubles whose squares are out of range.
inline void rescale(Stats& stats, const std::byte* values, size_t count, double scale) {
  Scratch<double> scaled;
  for (size_t i = 0; i < count; i++) scaled.values[i] = load<double>(values + i * sizeof(double)) * scale;
  const Stats again = tallyCarefully<double>(reinterpret_cast<const std::byte*>(scaled.values), count);
  stats.mean = std::clamp(again.mean / scale, stats.min, stats.max);
  stats.std = std::min(again.std / scale, std::max(-stats.min, stats.max));
}

// The statistics of a block that follows those of `before`. It leaves out a first index that `before` has already.
template <class T>
Stats blockStatistics(const std::byte* values, size_t count, const Stats& before, bool& careful) {
  Stats stats = careful ? tallyCarefully<T>(values, count) : tally<T, false>(values, count, load<T>(values));
  if (!careful && !std::isfinite(stats.std)) stats = tallyCarefully<T>(values, count);
  const bool hasInf = stats.posInf + stats.negInf > 0;
  // A mask or a tensor gone to NaN goes on as it began, so the next block skips the pass that would fail.
  careful = hasInf || stats.nan > 0;
  if (stats.nan > 0 && before.nan == 0) stats.firstNaN = findFirst<Wanted::NaN, T>(values, count);
  if (hasInf && before.firstInf < 0) stats.firstInf = findFirst<Wanted::Infinite, T>(values, count);
  if constexpr (std::is_same_v<T, double>) {
    const double scale = safeScale(std::max(-stats.min, stats.max));
    if (scale != 1) rescale(stats, values, count, scale);
  }
  return stats;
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
  bool careful = false;
  for (size_t at = 0; at < total; at += kBlock<T>) {
    const size_t count = std::min(kBlock<T>, total - at);
    const std::byte* block = measures(dtype, values.data() + (at << shift), count, scratch);
    if (count == total) return blockStatistics<T>(block, count, stats, careful);
    merge(stats, blockStatistics<T>(block, count, stats, careful));
  }
  return stats;
}

inline Stats statistics(Dtype dtype, std::span<const std::byte> values) {
  if (dtype == Dtype::Bool || dtype == Dtype::Int8 || dtype == Dtype::Uint8) return byteStatistics(dtype, values);
  return fitsFloat(dtype) && !isComplex(dtype) ? statisticsAs<float>(dtype, values)
                                               : statisticsAs<double>(dtype, values);
}

}  // namespace tensordump::kernels::TENSORDUMP_WIDTH
