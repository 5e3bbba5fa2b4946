#pragma once

#include "kernels/wide/lanes.h"

// Every dtype becomes float or double, a block at a time, so that the other kernels are written for those two alone.
namespace tensordump::kernels::TENSORDUMP_WIDTH {

// A block of this size stays in the first-level cache between the passes over it.
inline constexpr size_t kBlockBytes = 16384;

template <class T>
inline constexpr size_t kBlock = kBlockBytes / sizeof(T);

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
  return (Floats)((Vector<uint32_t>)loadExtended<uint16_t>(from) << 16);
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

template <size_t Bytes, auto Convert, class T>
const std::byte* convertAll(const std::byte* from, size_t count, Scratch<T>& scratch) {
  size_t i = 0;
#pragma GCC unroll 4
  for (; i + kLanes<T> <= count; i += kLanes<T>) store(scratch.values + i, Convert(from + i * Bytes));
  if (i < count) {
    std::byte rest[kLanes<T> * Bytes] = {};
    std::memcpy(rest, from + i * Bytes, (count - i) * Bytes);
    store(scratch.values + i, Convert(rest));
  }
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
      return convertAll<2, fromFloat16>(from, count, scratch);
    case Bfloat16:
      return convertAll<2, fromBfloat16>(from, count, scratch);
    case Int16:
      return convertAll<2, fromSmallInteger<int16_t>>(from, count, scratch);
    case Uint16:
      return convertAll<2, fromSmallInteger<uint16_t>>(from, count, scratch);
    case Int8:
      return convertAll<1, fromSmallInteger<int8_t>>(from, count, scratch);
    case Uint8:
      return convertAll<1, fromSmallInteger<uint8_t>>(from, count, scratch);
    case Bool:
      return convertAll<1, fromBool>(from, count, scratch);
    default:
      const ByteValues& values = byteValues(dtype);
#pragma GCC unroll 8
      for (size_t i = 0; i < count; i++) scratch.values[i] = values[static_cast<uint8_t>(from[i])];
      return reinterpret_cast<const std::byte*>(scratch.values);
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
      return convertAll<4, from32Bits<true>>(from, count, scratch);
    case Uint32:
      return convertAll<4, from32Bits<false>>(from, count, scratch);
    case Int64:
      return convertAll<8, from64Bits<true>>(from, count, scratch);
    case Uint64:
      return convertAll<8, from64Bits<false>>(from, count, scratch);
    default:
      Scratch<float> narrow;
      const std::byte* floats = decodeBlock(dtype, from, count, narrow);
      return convertAll<sizeof(float), loadDoubles<float>>(floats, count, scratch);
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
