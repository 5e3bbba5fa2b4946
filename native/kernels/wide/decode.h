#pragma once

#include "kernels/wide/lanes.h"

// Every dtype becomes vectors of float or double, so that the other kernels are written for those two alone.
namespace tensordump::kernels::TENSORDUMP_WIDTH {

// Room for a block, with a vector to spare because decoding writes whole vectors.
template <class T>
struct Scratch {
  alignas(64) T values[kBlock<T> + kLanes<T>];
};

// Whether float holds every value of the dtype, or of its parts, exactly.
constexpr bool fitsFloat(Dtype dtype) {
  return elementBytes(dtype) <= 2 || dtype == Dtype::Float32 || dtype == Dtype::Complex64;
}

template <class T>
TENSORDUMP_INLINE Floats fromSmallInteger(const std::byte* from) {
  return __builtin_convertvector(loadExtended<T>(from), Floats);
}

TENSORDUMP_INLINE Floats fromBool(const std::byte* from) { return lesser(fromSmallInteger<uint8_t>(from), splat(1.f)); }

TENSORDUMP_INLINE Floats fromBfloat16(const std::byte* from) {
#ifdef TENSORDUMP_AVX2
  // One shuffle within each half, in place of an extension across them and a shift.
  const auto pairs = Vector<uint32_t>{0, 1, 2, 3, 4, 5, 6, 7} * 0x02020000 + 0x01008080;
  return (Floats)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(from)), (__m256i)pairs);
#else
  return (Floats)((Vector<uint32_t>)loadExtended<uint16_t>(from) << 16);
#endif
}

TENSORDUMP_INLINE Floats fromFloat16(const std::byte* from) {
#ifdef TENSORDUMP_AVX2
  return _mm256_cvtph_ps(load<__m128i>(from));
#else
  using Bits = Vector<int32_t>;
  const Bits half = loadExtended<int16_t>(from);
  const Bits magnitude = half & 0x7fff;
  const Bits normal = (magnitude << 13) + ((127 - 15) << 23);
  const Bits subnormal = (Bits)(__builtin_convertvector(magnitude, Floats) * 0x1p-24f);
  const Bits special = (magnitude >= 0x7c00) & 0x7f800000;
  return (Floats)((magnitude < 0x400 ? subnormal : normal) | special | (half & INT32_MIN));
#endif
}

TENSORDUMP_INLINE Doubles fromInt32Lanes(Vector<int32_t, kLanes<double>> lanes) {
#ifdef TENSORDUMP_AVX2
  return _mm256_cvtepi32_pd((__m128i)lanes);
#else
  return __builtin_convertvector(lanes, Doubles);
#endif
}

template <bool Signed>
TENSORDUMP_INLINE Doubles from32Bits(const std::byte* from) {
  const auto lanes = load<Vector<int32_t, kLanes<double>>>(from);
  return Signed ? fromInt32Lanes(lanes) : fromInt32Lanes(lanes ^ INT32_MIN) + 0x1p31;
}

// x86 has no such conversion below AVX-512. Each half goes into the fraction of a double, and one addition rounds.
template <bool Signed>
TENSORDUMP_INLINE Doubles from64Bits(const std::byte* from) {
  using Bits = Vector<uint64_t>;
  const Bits bits = load<Bits>(from) ^ (uint64_t{Signed} << 63);
  const auto high = (Doubles)((bits >> 32) | (Bits)splat(0x1p84));
  const auto low = (Doubles)((bits & 0xffffffff) | (Bits)splat(0x1p52));
  return (high - (0x1p84 + 0x1p52 + (Signed ? 0x1p63 : 0))) + low;
}

// A decoder gives a vector of `Value` from as many elements, each of `kBytes`.
template <class T, size_t Bytes, auto Convert>
struct Decoder {
  using Value = T;
  static constexpr size_t kBytes = Bytes;
  TENSORDUMP_INLINE Vector<T> operator()(const std::byte* from) const { return Convert(from); }
};

template <class T>
struct AsStored {
  using Value = T;
  static constexpr size_t kBytes = sizeof(T);
  TENSORDUMP_INLINE Vector<T> operator()(const std::byte* from) const { return load<Vector<T>>(from); }
};

struct ByTable {
  using Value = float;
  static constexpr size_t kBytes = 1;
  const float* values;

  template <size_t... Lane>
  TENSORDUMP_INLINE Floats lookUp(const std::byte* from, std::index_sequence<Lane...>) const {
    return Floats{values[static_cast<uint8_t>(from[Lane])]...};
  }
  TENSORDUMP_INLINE Floats operator()(const std::byte* from) const {
    return lookUp(from, std::make_index_sequence<kLanes<float>>());
  }
};

using FromFloat16 = Decoder<float, 2, fromFloat16>;
using FromBfloat16 = Decoder<float, 2, fromBfloat16>;
template <class Integer>
using FromSmall = Decoder<float, sizeof(Integer), fromSmallInteger<Integer>>;
template <bool Signed>
using From32Bits = Decoder<double, 4, from32Bits<Signed>>;
template <bool Signed>
using From64Bits = Decoder<double, 8, from64Bits<Signed>>;

// Reads no more than `count` elements. The lanes past them are as if their bytes were zero.
template <class D>
TENSORDUMP_INLINE auto decodeUpTo(D decoder, const std::byte* from, size_t count) {
  constexpr size_t kCount = kLanes<typename D::Value>;
  if (count >= kCount) return decoder(from);
  std::byte padded[kCount * D::kBytes] = {};
  std::memcpy(padded, from, count * D::kBytes);
  return decoder(padded);
}

template <class D, class T>
const std::byte* convertAll(D decoder, const std::byte* from, size_t count, Scratch<T>& scratch) {
  size_t i = 0;
#pragma GCC unroll 4
  for (; i + kLanes<T> <= count; i += kLanes<T>) store(scratch.values + i, decoder(from + i * D::kBytes));
  if (i < count) store(scratch.values + i, decodeUpTo(decoder, from + i * D::kBytes, count - i));
  return reinterpret_cast<const std::byte*>(scratch.values);
}

// At most a block of parts as floats, for a dtype that fits. They lie in `scratch`, or where they were.
inline const std::byte* decodeBlock(Dtype dtype, const std::byte* from, size_t count, Scratch<float>& scratch) {
  using enum Dtype;
  switch (dtype) {
    case Float32:
    case Complex64:
      return from;
    case Float16:
      return convertAll(FromFloat16{}, from, count, scratch);
    case Bfloat16:
      return convertAll(FromBfloat16{}, from, count, scratch);
    case Int16:
      return convertAll(FromSmall<int16_t>{}, from, count, scratch);
    case Uint16:
      return convertAll(FromSmall<uint16_t>{}, from, count, scratch);
    case Int8:
      return convertAll(FromSmall<int8_t>{}, from, count, scratch);
    case Uint8:
      return convertAll(FromSmall<uint8_t>{}, from, count, scratch);
    case Bool:
      return convertAll(Decoder<float, 1, fromBool>{}, from, count, scratch);
    default:
      return convertAll(ByTable{byteValues(dtype).data()}, from, count, scratch);
  }
}

// The same as doubles, for any dtype.
inline const std::byte* decodeBlock(Dtype dtype, const std::byte* from, size_t count, Scratch<double>& scratch) {
  using enum Dtype;
  switch (dtype) {
    case Float64:
    case Complex128:
      return from;
    case Int32:
      return convertAll(From32Bits<true>{}, from, count, scratch);
    case Uint32:
      return convertAll(From32Bits<false>{}, from, count, scratch);
    case Int64:
      return convertAll(From64Bits<true>{}, from, count, scratch);
    case Uint64:
      return convertAll(From64Bits<false>{}, from, count, scratch);
    default:
      Scratch<float> narrow;
      const std::byte* floats = decodeBlock(dtype, from, count, narrow);
      return convertAll(Decoder<double, 4, loadDoubles<float>>{}, floats, count, scratch);
  }
}

inline void decode(Dtype dtype, std::span<const std::byte> values, double* out) {
  const size_t bytes = partBytes(dtype);
  const size_t total = values.size() / bytes;
  Scratch<double> scratch;
  for (size_t at = 0; at < total; at += kBlock<double>) {
    const size_t count = std::min(kBlock<double>, total - at);
    std::memcpy(out + at, decodeBlock(dtype, values.data() + at * bytes, count, scratch), count * sizeof(double));
  }
}

}  // namespace tensordump::kernels::TENSORDUMP_WIDTH
