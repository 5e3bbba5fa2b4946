#include <algorithm>
#include <cmath>

#include "kernels/compare.h"
#include "kernels/range.h"

namespace tensordump::kernels {
namespace {

// The sums at the scale of a magnitude that is at least their own.
Sums rescaled(const Comparison& comparison, double magnitude) {
  Sums sums = comparison.sums;
  const double from = safeScale(comparison.magnitude), to = safeScale(magnitude);
  if (from == to || comparison.magnitude == 0) return sums;
  for (double* sum : {&sums.aa, &sums.bb, &sums.ab, &sums.errors, &sums.typical})
    *sum = *sum * (to / from) * (to / from);
  return sums;
}

}  // namespace

void keepGreater(Argmax& place, const Argmax& next, double offset) {
  if (next.amount <= place.amount) return;
  place = next;
  place.index += offset;
}

void merge(Comparison& total, const Comparison& next) {
  const double magnitude = std::max(total.magnitude, next.magnitude);
  const Sums x = rescaled(total, magnitude), y = rescaled(next, magnitude);
  total.sums = {x.aa + y.aa, x.bb + y.bb, x.ab + y.ab, x.errors + y.errors, x.typical + y.typical};
  total.magnitude = magnitude;
  total.peak = std::max(total.peak, next.peak);
  keepGreater(total.maxError, next.maxError, total.count);
  keepGreater(total.maxExcess, next.maxExcess, total.count);
  total.maxRel = std::max(total.maxRel, next.maxRel);
  total.count += next.count;
  total.differing += next.differing;
  total.typical += next.typical;
}

double Comparison::scale(double reach) const {
  return typical == 0 ? 0 : std::min(reach * std::sqrt(sums.typical / typical) / safeScale(magnitude), peak);
}

double Comparison::cosine() const {
  if (sums.aa == 0 || sums.bb == 0) return maxError.amount > 0 || differing > 0 ? 0 : 1;
  if (sums.errors == 0) return 1;
  return std::clamp(sums.ab / std::sqrt(sums.aa) / std::sqrt(sums.bb), -1.0, 1.0);
}

double Comparison::signalToNoise() const {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (maxError.amount == kInfinity) return -kInfinity;
  return sums.errors == 0 ? kInfinity : 10 * (std::log10(sums.bb) - std::log10(sums.errors));
}

}  // namespace tensordump::kernels
