#include "kernels/variants.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace tensordump::kernels {

std::span<const Width* const> supportedWidths() {
#ifdef __x86_64__
  static constexpr const Width* kAll[] = {&baseline::kWidth, &avx2::kWidth};
  __builtin_cpu_init();
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid(1, &eax, &ebx, &ecx, &edx);
  const bool wide = __builtin_cpu_supports("avx2") && (ecx & bit_FMA) && (ecx & bit_F16C);
  return std::span(kAll).first(wide ? 2 : 1);
#else
  static constexpr const Width* kAll[] = {&baseline::kWidth};
  return kAll;
#endif
}

namespace {
const Width& widest = *supportedWidths().back();
}

Stats statistics(Dtype dtype, std::span<const std::byte> values) { return widest.statistics(dtype, values); }

void decode(Dtype dtype, std::span<const std::byte> values, double* out) { widest.decode(dtype, values, out); }

Comparison compare(Operand a, Operand b, size_t count, Tolerance tolerance) {
  return compareWith(widest, a, b, count, tolerance);
}

}  // namespace tensordump::kernels
