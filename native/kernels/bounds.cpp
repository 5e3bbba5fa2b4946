#include "kernels/bounds.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "kernels/reals.h"

namespace tensordump::kernels {
namespace {

// With fewer points, the largest one says too little of the largest value.
constexpr size_t kPointsForPeak = 64;
// A hundredth of normal values lie this far under their median, and a fifteenth of their squares.
constexpr double kSqueeze = 64;

double nearestPowerOfTwo(double value) {
  constexpr int kHighest = std::numeric_limits<double>::max_exponent - 1;
  return value == 0 ? 0 : std::ldexp(1, std::min(std::ilogb(value / std::numbers::sqrt2) + 1, kHighest));
}

}  // namespace

Bounds::Bounds(const Rule& rule, const Comparison& total, std::span<const Point> sample)
    : rule_(rule), whole_(total.scale(2 * rule.reach)) {
  usual_ = most_ = rule.adapts() ? nearestPowerOfTwo(whole_) : whole_;
  least_ = std::min(most_, std::max(rule.leastScale * whole_, rule.adapts() ? rule.grain / rule.atolPerScale : 0));
  if (sample.empty()) return;
  std::vector<double> sizes(sample.size());
  std::ranges::transform(sample, sizes.begin(), &Point::size);
  typical_ = greatest(sizes, sizes.size() / 2 + 1);
  usual_ = rule.reach * typical_;
  if (sizes.size() < kPointsForPeak) return;
  // A Gelu squeezes most of its values towards 0, and leaves the errors of the others as they were.
  const auto squeezed = std::ranges::count_if(sizes, [&](double size) { return size * kSqueeze < typical_; });
  if (std::cmp_greater(squeezed, sizes.size() / 10)) usual_ = rule.reach * greatest(sizes, sizes.size() / 50 + 1);
  double peak = 0;
  for (const double size : sizes) peak = std::max(peak, size <= usual_ ? size : 0);
  usual_ = std::min(usual_, 2 * peak);
}

inline double Bounds::scaleOf(double size, Slice row, Slice column) const {
  const double around = usual_ * std::max(1.0, row.gain * column.gain);
  const double scale = std::min(std::max(rule_.reach / 2 * size, around), std::min(row.limit, column.limit));
  return std::min(scale, most_);
}

double Bounds::leastAtol() const { return atolFor(scaleOf(0, {1, profile_.leastLimit()}, {})); }

double Bounds::usualAtol() const { return atolFor(scaleOf(0, {}, {})); }

double Bounds::scaleAt(uint64_t index, double size) const {
  const auto columns = profile_.columns();
  return scaleOf(size, profile_.row(index / profile_.rowLength()),
                 columns.empty() ? Slice() : columns[index % profile_.rowLength()]);
}

double Bounds::greaterError(double known, uint64_t index, double size, double error) const {
  if (!(error > known * size)) return known;
  // The further an error is over the floor, the less can cancellation explain it.
  const double scale = std::max(scaleAt(index, size), least_ * std::min(1.0, floor() / error));
  return std::max(known, error / std::max(size, scale < most_ ? scale : whole_));
}

Excesses Bounds::excessesIn(const Chunk& chunk, Masks masks) const {
  const double least = leastAtol();
  if (least == atolFor(most_)) {
    Comparison same = compare(chunk.a, chunk.b, chunk.count, {least, rule_.rtol, masks});
    same.maxExcess.amount -= least;
    return {same.differing, same.maxExcess};
  }
  const auto columns = profile_.columns();
  const uint64_t rowLength = profile_.rowLength();
  size_t count = 0, worstIndex = 0;
  double worstExcess = 0;
  for (size_t at = 0; at < chunk.count; at += kCompareBlock) {
    const size_t length = std::min(kCompareBlock, chunk.count - at);
    const RealPairs block(chunk.a.from(at), chunk.b.from(at), length, masks);
    uint64_t row = (chunk.first + at) / rowLength, column = (chunk.first + at) % rowLength;
    for (size_t i = 0; i < length; row++, column = 0) {
      const Slice ofRow = profile_.row(row);
      for (const size_t end = i + std::min<uint64_t>(length - i, rowLength - column); i < end; i++, column++) {
        const double size = std::abs(block.b[i]);
        double excess = block.error[i] - rule_.rtol * size;
        if (excess <= least) continue;
        excess -= atolFor(scaleOf(size, ofRow, columns.empty() ? Slice() : columns[column]));
        count += excess > 0;
        if (excess > worstExcess) worstExcess = excess, worstIndex = at + i;
      }
    }
  }
  if (count == 0) return {};
  const Argmax alone = compare(chunk.a.from(worstIndex), chunk.b.from(worstIndex), 1, {}).maxError;
  return {static_cast<double>(count), {worstExcess, static_cast<double>(worstIndex), alone.a, alone.b}};
}

}  // namespace tensordump::kernels
