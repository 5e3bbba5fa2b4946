#pragma once

#include "kernels/wide/decode.h"
#include "kernels/wide/integer_statistics.h"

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
template <Wanted What, class D>
size_t findFirst(D decoder, const std::byte* values, size_t count) {
  using T = typename D::Value;
  for (size_t i = 0; i < count; i += kLanes<T>) {
    const Mask<T> found = matches<What, T>(decodeUpTo(decoder, values + i * D::kBytes, count - i));
    if (!any(found)) continue;
    size_t lane = 0;
    while (!found[lane]) lane++;
    return std::min(i + lane, count);
  }
  return count;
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
  Counter<T> zeros{}, finite{}, posInf{}, negInf{};
  // Two sets take turns, so that an addition does not wait for the one before.
  Doubles sum[2][kParts]{}, squares[2][kParts]{};

  template <size_t Set, class D>
  TENSORDUMP_INLINE void add(D decoder, const std::byte* from) {
    Vector<T> lanes = decoder(from);
    zeros.add(lanes == 0);
    if constexpr (How == Pass::Masked) {
      const Mask<T> isFinite = matches<Wanted::Finite, T>(lanes);
      finite.add(isFinite);
      posInf.add(lanes == kInfinity<T>);
      negInf.add(lanes == -kInfinity<T>);
      lanes = isFinite ? lanes : pivot;
    }
    min = lesser(min, lanes);
    max = greater(max, lanes);
#pragma GCC unroll 2
    for (size_t part = 0; part < kParts; part++) {
      // Splitting a wide register costs more than loading its halves again.
      constexpr bool kReload = kVectorBytes > 16 && How != Pass::Masked && std::is_same_v<D, AsStored<float>>;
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

template <class T>
TENSORDUMP_INLINE Vector<T> laneIndexes() {
  static constexpr T kIndexes[] = {0, 1, 2, 3, 4, 5, 6, 7};
  return load<Vector<T>>(kIndexes);
}

template <Pass How, class D>
void tally(D decoder, const std::byte* values, int count, Stats& stats) {
  using T = typename D::Value;
  constexpr int kStep = kLanes<T>;
  const int first = How == Pass::Masked ? findFirst<Wanted::Finite>(decoder, values, count) : 0;
  const T pivot = first < count ? decodeUpTo(decoder, values + first * D::kBytes, count - first)[0] : 0;
  Tally<T, How> tally{splat(pivot), splat(pivot), splat(pivot), splat<double>(pivot)};
  int left = count;
  for (; left >= 2 * kStep; left -= 2 * kStep, values += 2 * kStep * D::kBytes) {
    readAhead(values);
    tally.template add<0>(decoder, values);
    tally.template add<1>(decoder, values + kStep * D::kBytes);
  }
  if (left >= kStep) {
    tally.template add<0>(decoder, values);
    left -= kStep;
    values += kStep * D::kBytes;
  }
  const int padding = left > 0 ? kStep - left : 0;
  if (left > 0) {
    const Vector<T> rest = laneIndexes<T>() < T(left) ? decodeUpTo(decoder, values, left) : tally.pivot;
    tally.template add<1>(AsStored<T>{}, reinterpret_cast<const std::byte*>(&rest));
  }

  stats.count = count;
  stats.zeros = tally.zeros.total() - (pivot == 0 ? padding : 0);
  double finite = count;
  if constexpr (How == Pass::Masked) {
    finite = tally.finite.total() - padding;
    stats.posInf = tally.posInf.total();
    stats.negInf = tally.negInf.total();
    stats.nan = count - finite - stats.posInf - stats.negInf;
  }
  stats.min = fold<Fold::Least>(tally.min);
  stats.max = fold<Fold::Greatest>(tally.max);
  finite = std::max(finite, 1.0);
  const double shift = How == Pass::Plain ? 0 : pivot, padded = pivot - shift;
  const double sum = tally.total(tally.sum) - padding * padded;
  const double squares = tally.total(tally.squares) - padding * padded * padded;
  stats.mean = sum == 0 ? shift : (shift * finite + sum) / finite;
  stats.std = std::sqrt(std::max(squares * finite - sum * sum, 0.0)) / finite;
}

// Takes the mean and spread again, on a scaled copy, for doubles whose squares are out of range.
template <class D>
__attribute__((noinline)) void rescale(D decoder, const std::byte* values, size_t count, double scale, Stats& stats) {
  Scratch<double> scaled;
  const std::byte* copy = convertAll(decoder, values, count, scaled);
  for (size_t i = 0; i < count; i++) scaled.values[i] *= scale;
  Stats again;
  tally<Pass::Masked>(AsStored<double>{}, copy, count, again);
  stats.mean = std::clamp(again.mean / scale, stats.min, stats.max);
  stats.std = std::min(again.std / scale, std::max(-stats.min, stats.max));
}

inline bool spreadIsTiny(const Stats& stats) { return stats.std < std::abs(stats.mean) * 0x1p-7; }

// Fills a fresh `stats` for a block, starting with `pass`. Returns the pass that it needed: a tensor tends to go on as
// it began, so the next block starts there.
template <class D>
Pass blockStatistics(D decoder, const std::byte* values, size_t count, Pass pass, Stats& stats) {
  if (pass == Pass::Plain) {
    tally<Pass::Plain>(decoder, values, count, stats);
    if (spreadIsTiny(stats)) pass = Pass::Shifted;
  }
  if (pass == Pass::Shifted) tally<Pass::Shifted>(decoder, values, count, stats);
  if (pass == Pass::Masked || !std::isfinite(stats.std)) tally<Pass::Masked>(decoder, values, count, stats);
  if constexpr (D::kBytes >= sizeof(double)) {
    const double scale = safeScale(std::max(-stats.min, stats.max));
    if (scale != 1) rescale(decoder, values, count, scale, stats);
  }
  if (stats.nan + stats.posInf + stats.negInf > 0) return Pass::Masked;
  return spreadIsTiny(stats) ? Pass::Shifted : Pass::Plain;
}

template <class D>
Stats statisticsOf(D decoder, std::span<const std::byte> values) {
  constexpr size_t kCount = kBlock<typename D::Value>;
  // Among fewer values than this, shifting costs less than the risk of a second pass.
  constexpr size_t kFew = 128;
  const size_t total = values.size() / D::kBytes;
  Stats stats;
  Pass pass = total < kFew ? Pass::Shifted : Pass::Plain;
  for (size_t at = 0; at < total; at += kCount) {
    const size_t count = std::min(kCount, total - at);
    const std::byte* block = values.data() + at * D::kBytes;
    Stats later;
    Stats& own = at == 0 ? stats : later;
    pass = blockStatistics(decoder, block, count, pass, own);
    if (own.nan > 0 && stats.firstNaN < 0) own.firstNaN = findFirst<Wanted::NaN>(decoder, block, count);
    if (own.posInf + own.negInf > 0 && stats.firstInf < 0) {
      own.firstInf = findFirst<Wanted::Infinite>(decoder, block, count);
    }
    if (at > 0) merge(stats, later);
  }
  return stats;
}

// Complex values count by their magnitudes.
template <class Part>
Stats complexStatistics(std::span<const std::byte> values) {
  Scratch<double> moduli;
  Stats stats;
  for (size_t left = values.size() / (2 * sizeof(Part)); left > 0;) {
    const size_t count = std::min(kBlock<double>, left);
    for (size_t i = 0; i < count; i++, left--, values = values.subspan(2 * sizeof(Part))) {
      moduli.values[i] = modulus(load<Part>(values.data()), load<Part>(values.data() + sizeof(Part)));
    }
    merge(stats, statisticsOf(AsStored<double>{}, std::as_bytes(std::span(moduli.values, count))));
  }
  return stats;
}

inline Stats statistics(Dtype dtype, std::span<const std::byte> values) {
  using enum Dtype;
  // clang-format off
  switch (dtype) {
    case Bool: return integerStatistics<BoolCodes>(values);
    case Int2: return integerStatistics<IntegerCodes<2, true>>(values);
    case Int4: return integerStatistics<IntegerCodes<4, true>>(values);
    case Int8: return integerStatistics<IntegerCodes<8, true>>(values);
    case Int16: return integerStatistics<IntegerCodes<16, true>>(values);
    case Uint2: return integerStatistics<IntegerCodes<2, false>>(values);
    case Uint4: return integerStatistics<IntegerCodes<4, false>>(values);
    case Uint8: return integerStatistics<IntegerCodes<8, false>>(values);
    case Uint16: return integerStatistics<IntegerCodes<16, false>>(values);
    case Int32: return statisticsOf(From32Bits<true>{}, values);
    case Int64: return statisticsOf(From64Bits<true>{}, values);
    case Uint32: return statisticsOf(From32Bits<false>{}, values);
    case Uint64: return statisticsOf(From64Bits<false>{}, values);
    case Float16: return statisticsOf(FromFloat16{}, values);
    case Bfloat16: return statisticsOf(FromBfloat16{}, values);
    case Float32: return statisticsOf(AsStored<float>{}, values);
    case Float64: return statisticsOf(AsStored<double>{}, values);
    case Complex64: return complexStatistics<float>(values);
    case Complex128: return complexStatistics<double>(values);
    default: return statisticsOf(ByTable{byteValues(dtype).data()}, values);
  }
  // clang-format on
}

}  // namespace tensordump::kernels::TENSORDUMP_WIDTH
