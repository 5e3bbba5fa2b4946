#pragma once

#include <cstddef>

namespace tensordump::kernels {

// g++ drops the attribute from an alias template, but keeps it on a member.
template <class T, size_t Bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));
};

#define TENSORDUMP_INLINE inline __attribute__((always_inline))

// For a scan that is too busy to reach its next loads early, when the values are not in the cache.
TENSORDUMP_INLINE void readAhead(const std::byte* from) { __builtin_prefetch(from + 2048); }

// The lanes of `a` and then `b`, picked by constant indexes. g++ has clang's builtin only from version 12 on.
#ifdef __clang__
#define TENSORDUMP_SHUFFLE(a, b, indexes) __builtin_shufflevector(a, b, indexes...)
#else
#define TENSORDUMP_SHUFFLE(a, b, indexes) __builtin_shuffle(a, b, decltype(a == b){indexes...})
#endif

}  // namespace tensordump::kernels
