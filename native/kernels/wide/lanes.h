#pragma once

// Vectors of this width. Intrinsics stand only where g++ makes poor code of the portable form beside them.
namespace tensordump::kernels::TENSORDUMP_WIDTH {

inline constexpr size_t kVectorBytes = TENSORDUMP_VECTOR_BYTES;

template <class T>
inline constexpr size_t kLanes = kVectorBytes / sizeof(T);

template <class T, size_t Lanes = kLanes<T>>
using Vector = typename VectorOf<T, Lanes * sizeof(T)>::type;

// What comparing two vectors of T gives: -1 in the lanes where it holds, and 0 in the others.
template <class T>
using Mask = decltype(Vector<T>{} == Vector<T>{});

// A block of this many stays in the first-level cache between the passes over it.
template <class T>
inline constexpr size_t kBlock = 16384 / sizeof(T);

using Floats = Vector<float>;
using Doubles = Vector<double>;

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();

template <class T>
TENSORDUMP_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
TENSORDUMP_INLINE void store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

template <class T>
TENSORDUMP_INLINE Vector<T> splat(T value) {
  return value - Vector<T>{};
}

// Both give `b` where either is NaN.
template <class V>
TENSORDUMP_INLINE V lesser(V a, V b) {
#ifdef TENSORDUMP_AVX2
  if constexpr (std::is_same_v<V, Floats>) return _mm256_min_ps(a, b);
  if constexpr (std::is_same_v<V, Doubles>) return _mm256_min_pd(a, b);
#endif
  return a < b ? a : b;
}

template <class V>
TENSORDUMP_INLINE V greater(V a, V b) {
#ifdef TENSORDUMP_AVX2
  if constexpr (std::is_same_v<V, Floats>) return _mm256_max_ps(a, b);
  if constexpr (std::is_same_v<V, Doubles>) return _mm256_max_pd(a, b);
#endif
  return a > b ? a : b;
}

// For a `b` that is not negative. Such floats order as their bits do, and more of a core's units compare integers.
template <class V>
TENSORDUMP_INLINE V greaterSize(V a, V b) {
#ifdef TENSORDUMP_AVX2
  if constexpr (std::is_same_v<V, Floats>) return (V)_mm256_max_epi32((__m256i)a, (__m256i)b);
#endif
  return greater(a, b);
}

template <class V>
TENSORDUMP_INLINE V absolute(V lanes) {
  using Bits = decltype(lanes == lanes);
  return (V)((Bits)lanes & ~(Bits)(-V{}));
}

template <size_t Distance, class V, size_t... Lane>
TENSORDUMP_INLINE V exchange(V lanes, std::index_sequence<Lane...>) {
  return TENSORDUMP_SHUFFLE(lanes, lanes, (Lane ^ Distance));
}

enum class Fold { Sum, Least, Greatest };

// Combines all lanes into one value.
template <Fold How, class V, size_t Distance = sizeof(V) / sizeof(V{}[0]) / 2>
TENSORDUMP_INLINE auto fold(V lanes) {
  if constexpr (Distance == 0) {
    return +lanes[0];
  } else {
    const V other = exchange<Distance>(lanes, std::make_index_sequence<sizeof(V) / sizeof(lanes[0])>());
    if constexpr (How == Fold::Sum) lanes += other;
    if constexpr (How == Fold::Least) lanes = lesser(lanes, other);
    if constexpr (How == Fold::Greatest) lanes = greater(lanes, other);
    return fold<How, V, Distance / 2>(lanes);
  }
}

template <class M>
TENSORDUMP_INLINE bool any(M mask) {
#ifdef TENSORDUMP_AVX2
  return _mm256_movemask_epi8((__m256i)mask) != 0;
#else
  const auto words = (Vector<uint64_t>)mask;
  return (words[0] | words[1]) != 0;
#endif
}

// Counts the lanes in which masks hold. Doing so in a scalar leaves the vector units to the arithmetic.
template <class T>
struct Counter {
#ifdef TENSORDUMP_AVX2
  size_t words = 0;
  TENSORDUMP_INLINE void add(Mask<T> mask) {
    words += __builtin_popcountll(unsigned(_mm256_movemask_ps((__m256)mask)));
    asm("" : "+r"(words));  // or clang would pack several counters back into a vector
  }
  TENSORDUMP_INLINE int total() const { return words / (sizeof(T) / sizeof(float)); }
#else
  Mask<T> lanes{};
  TENSORDUMP_INLINE void add(Mask<T> mask) { lanes -= mask; }
  TENSORDUMP_INLINE int total() const { return fold<Fold::Sum>(lanes); }
#endif
};

// As many values as a vector of doubles holds.
template <class T>
TENSORDUMP_INLINE Doubles loadDoubles(const std::byte* from) {
#ifdef TENSORDUMP_AVX2
  if constexpr (std::is_same_v<T, float>) return _mm256_cvtps_pd(load<__m128>(from));
#endif
  return __builtin_convertvector(load<Vector<T, kLanes<double>>>(from), Doubles);
}

// The first or second half of the lanes as doubles, or all if they are doubles already.
template <class V>
TENSORDUMP_INLINE Doubles widen(V lanes, size_t half) {
  if constexpr (std::is_same_v<V, Doubles>) {
    return lanes;
  } else {
#ifdef TENSORDUMP_AVX2
    return _mm256_cvtps_pd(half == 0 ? _mm256_castps256_ps128(lanes) : _mm256_extractf128_ps(lanes, 1));
#else
    const auto all = __builtin_convertvector(lanes, Vector<double, 4>);
    return Doubles{all[2 * half], all[2 * half + 1]};
#endif
  }
}

// A vector's worth of 8-bit or 16-bit integers, each extended to 32 bits.
template <class T>
TENSORDUMP_INLINE Vector<int32_t> loadExtended(const std::byte* from) {
#ifdef TENSORDUMP_AVX2
  if constexpr (sizeof(T) == 1) {
    const __m128i bytes = _mm_cvtsi64_si128(load<int64_t>(from));
    return (Vector<int32_t>)(std::is_signed_v<T> ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
  } else {
    const auto words = load<__m128i>(from);
    return (Vector<int32_t>)(std::is_signed_v<T> ? _mm256_cvtepi16_epi32(words) : _mm256_cvtepu16_epi32(words));
  }
#else
  return __builtin_convertvector(load<Vector<T, kLanes<int32_t>>>(from), Vector<int32_t>);
#endif
}

}  // namespace tensordump::kernels::TENSORDUMP_WIDTH
