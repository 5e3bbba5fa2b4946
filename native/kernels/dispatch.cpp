#include "kernels/variants.h"
#include "kernels/x86_features.h"

namespace tensordump::kernels {

std::span<const Width* const> supportedWidths() {
#ifdef __x86_64__
  static constexpr const Width* kAll[] = {&baseline::kWidth, &avx2::kWidth};
  return std::span(kAll).first(x86::hasAvx2() ? 2 : 1);
#else
  static constexpr const Width* kAll[] = {&baseline::kWidth};
  return kAll;
#endif
}

namespace {
const Width& widest = *supportedWidths().back();
}

Stats statistics(Dtype dtype, std::span<const std::byte> values) { return widest.statistics(dtype, values); }

bool allFinite(std::span<const float> values) { return widest.allFinite(values); }

void decode(Dtype dtype, std::span<const std::byte> values, double* out) { widest.decode(dtype, values, out); }

void swapBytes(size_t wordBytes, std::span<std::byte> words) { widest.swapBytes(wordBytes, words); }

Comparison compare(Operand a, Operand b, size_t count, Tolerance tolerance) {
  return compareWith(widest, a, b, count, tolerance);
}

bool decodeReals(Operand a, Operand b, size_t count, RealPairs& block) {
  return widest.decodeReals(a, b, count, block);
}

void takeLogarithms(const RealPairs& values, size_t count, int32_t typicalLevel, Logarithms& block) {
  widest.takeLogarithms(values, count, typicalLevel, block);
}

RowTotals totalOfRow(const Logarithms& block, size_t start, size_t count) {
  return widest.totalOfRow(block, start, count);
}

void addToColumns(const Logarithms& block, size_t start, size_t count, const ColumnTotals& columns) {
  widest.addToColumns(block, start, count, columns);
}

void countInBins(std::span<const float> values, Bins bins) { countInBinsWith(widest, values, bins); }

void countInBins(std::span<const double> values, Bins bins) { countInBinsWith(widest, values, bins); }

}  // namespace tensordump::kernels
