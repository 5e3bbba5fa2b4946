// The kernels on 256-bit vectors. A pragma sets the target, so that the file needs no compiler flag of its own.
#ifdef __x86_64__

#include <immintrin.h>

#include "kernels/wide/prelude.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c,popcnt"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma,f16c,popcnt")
#endif

#define TENSORDUMP_WIDTH avx2
#define TENSORDUMP_VECTOR_BYTES 32
#define TENSORDUMP_AVX2
#include "kernels/wide/width.h"

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

#endif
