#include "kernels/drift.h"

#include <algorithm>
#include <cmath>

namespace tensordump::kernels {
namespace {

// The `rank`th greatest of an amount of the points, if that is over `limit`, and otherwise 0.
template <class Amount>
double rankedOver(std::span<const Point> points, size_t rank, double limit, const Amount& amount) {
  size_t over = 0;
  for (const Point& point : points) over += amount(point) > limit;
  if (over < rank) return 0;
  std::vector<double> amounts(points.size());
  std::ranges::transform(points, amounts.begin(), amount);
  return greatest(amounts, rank);
}

// The same for an amount with a sign, in whichever direction it is over the limit.
template <class Amount>
double signedOver(std::span<const Point> points, size_t rank, double limit, const Amount& amount) {
  return rankedOver(points, rank, limit, amount) -
         rankedOver(points, rank, limit, [&](const Point& point) { return -amount(point); });
}

}  // namespace

Drift driftOf(std::span<const Point> sample, const Rule& rule, const Bounds& bounds) {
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

  const double scale = signedOver(points, half, rule.steady + chance, gain);
  const double offset = signedOver(points, half, rule.steady + chance, shift);
  if (offset != 0 && std::abs(offset) > std::abs(scale)) {
    const auto difference = [](const Point& point) { return point.a - point.b; };
    return {Offset, signedOver(points, half, 0, difference), std::abs(offset)};
  }
  if (scale != 0) return {Scale, scale, std::abs(scale)};
  if (const double noise = rankedOver(points, half, 1.25 * rule.rtol + 2 * chance, relative); noise > 0) {
    return {Noise, noise, noise};
  }
  const double scatter = rankedOver(points, tenth, std::max(0.1, 10 * rule.rtol), relative);
  return {scatter > 0 ? Scatter : None, scatter, scatter};
}

}  // namespace tensordump::kernels
