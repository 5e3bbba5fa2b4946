#pragma once

// What this x86-64 processor runs. __builtin_cpu_supports would need a symbol that zig cannot link into a library.
#ifdef __x86_64__

#include <cpuid.h>

namespace tensordump::kernels::x86 {

inline bool hasBasicFeatures(unsigned bits) {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid(1, &eax, &ebx, &ecx, &edx);
  return (ecx & bits) == bits;
}

inline bool hasCrcAndCarrylessMultiply() { return hasBasicFeatures(bit_SSE4_2 | bit_PCLMUL); }

// With FMA, F16C and POPCNT, and under a system that saves the 256-bit registers.
inline bool hasAvx2() {
  if (!hasBasicFeatures(bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_POPCNT)) return false;
  constexpr unsigned kVectorState = 0b110;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  asm volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
  return (eax & kVectorState) == kVectorState && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & bit_AVX2);
}

}  // namespace tensordump::kernels::x86

#endif
