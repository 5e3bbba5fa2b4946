#include "kernels/drift.h"

#include <algorithm>
#include <cmath>

namespace tensordump::kernels {
namespace {

// With fewer, errors go in one direction by chance.
constexpr size_t kFewestInPart = 16;

template <class Amount>
size_t countOver(std::span<const Point> points, double limit, const Amount& amount) {
  return std::ranges::count_if(points, [&](const Point& point) { return amount(point) > limit; });
}

template <class Amount>
double kthGreatest(std::span<const Point> points, size_t k, const Amount& amount) {
  std::vector<double> amounts(points.size());
  std::ranges::transform(points, amounts.begin(), amount);
  return greatest(amounts, k);
}

// The `k`th greatest of an amount of the points, if that is over `limit`, and otherwise 0.
template <class Amount>
double kthGreatestOver(std::span<const Point> points, size_t k, double limit, const Amount& amount) {
  return countOver(points, limit, amount) < k ? 0 : kthGreatest(points, k, amount);
}

// The same for an amount with a sign, in either direction, if `odds` times as many points are off in it as in the
// other.
template <class Amount>
double steadyOver(std::span<const Point> points, size_t k, size_t odds, double limit, const Amount& amount) {
  const auto opposite = [&](const Point& point) { return -amount(point); };
  const size_t above = countOver(points, limit, amount), below = countOver(points, limit, opposite);
  if (std::max(above, below) < std::max(k, odds * std::min(above, below))) return 0;
  return above > below ? kthGreatest(points, k, amount) : -kthGreatest(points, k, opposite);
}

Drift driftInSample(std::span<const Point> sample, const Rule& rule, const Bounds& bounds) {
  using enum Drift::Kind;
  // What cancellation may have left is no evidence.
  std::vector<Point> points;
  points.reserve(sample.size());
  const double floor = bounds.floor();
  std::ranges::copy_if(sample, std::back_inserter(points), [&](const Point& point) { return point.error > floor; });
  if (points.empty()) return {};

  const size_t half = sample.size() / 2 + 1;
  const size_t tenth = std::max((sample.size() + 9) / 10, static_cast<size_t>(rule.fewest));
  // The median of a few errors may be far from 0 by chance.
  const double chance = rule.rtol / std::sqrt(sample.size());
  const auto gain = [](const Point& point) { return point.b == 0 ? 0 : (point.a - point.b) / point.b; };
  const auto shift = [&](const Point& point) {
    return (point.a - point.b) / std::max(std::abs(point.b), bounds.typical());
  };
  const auto relative = [](const Point& point) { return point.error / point.size(); };

  const double scale = steadyOver(points, half, 5, rule.steady + chance, gain);
  const double offset = steadyOver(points, half, 5, rule.steady + chance, shift);
  if (offset != 0 && std::abs(offset) > std::abs(scale)) {
    const double sign = std::copysign(1, offset);
    const auto difference = [&](const Point& point) { return sign * (point.a - point.b); };
    return {Offset, sign * kthGreatest(points, half, difference), std::abs(offset)};
  }
  if (scale != 0) return {Scale, scale, std::abs(scale)};
  if (const double noise = kthGreatestOver(points, half, rule.noise + 2 * chance, relative); noise > 0) {
    return {Noise, noise, noise};
  }
  if (const double scatter = kthGreatestOver(points, tenth, rule.scatter, relative); scatter > 0) {
    return {Scatter, scatter, scatter};
  }
  // Small values count for less, as their relative errors are large in any case.
  const auto growth = [&](const Point& point) { return point.b == 0 ? 0 : std::copysign(1, point.b) * shift(point); };
  const size_t eighth = std::max(sample.size() / 8, kFewestInPart);
  const double part = steadyOver(points, eighth, 10, rule.rtol + chance, growth);
  return {part == 0 ? None : Part, part, std::abs(part)};
}

}  // namespace

Drift driftOf(std::span<const Point> sample, const Rule& rule, const Bounds& bounds) {
  if (const Drift drift = driftInSample(sample, rule, bounds); drift.kind != Drift::Kind::None) return drift;
  const auto [axis, index, error] = bounds.wrongSlice();
  return {error > 0 ? Drift::Kind::Slice : Drift::Kind::None, error, error, axis, index};
}

bool mayBeCancellation(const Drift& drift, const Comparison& total, const Rule& rule, const Bounds& bounds) {
  const double step = total.peak * rule.atolPerScale / 16;
  const bool mostAreLost = drift.kind != Drift::Kind::Slice && drift.kind != Drift::Kind::Scatter && drift.error >= 0.5;
  return mostAreLost && bounds.typical() <= step && total.maxError.amount <= 2 * step;
}

}  // namespace tensordump::kernels
