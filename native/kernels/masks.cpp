#include "kernels/masks.h"

#include <algorithm>
#include <limits>

namespace tensordump::kernels {
namespace {

// Round numbers that are closer than this, such as -1e5 and -1e6, may as well be real values that differ.
constexpr double kLeastRatio = 500;

bool holds(const MaskRange* range, double value) { return range && value >= range->low && value <= range->high; }

bool areTwoFills(const MaskRange* x, const MaskRange* y) {
  if (x > y) std::swap(x, y);
  return x->high < y->low && (x->lowest != 0 || y->lowest != 0 || x->high < kLeastRatio * y->high);
}

}  // namespace

const MaskRange* Masks::rangeOf(double value) const {
  const auto found = std::ranges::lower_bound(ranges_, value, {}, &MaskRange::high);
  return found != ranges_.end() && holds(&*found, value) ? &*found : nullptr;
}

bool Masks::unify(double* as, double* bs, size_t count) const {
  if (ranges_.empty()) return false;
  const double highest = ranges_.back().high;
  const MaskRange *x = nullptr, *y = nullptr;
  bool any = false;
  for (size_t i = 0; i < count; i++) {
    if (!(as[i] <= highest && bs[i] <= highest)) continue;
    if (!holds(x, as[i])) x = rangeOf(as[i]);
    if (!holds(y, bs[i])) y = rangeOf(bs[i]);
    if (!x || !y || !areTwoFills(x, y)) continue;
    as[i] = bs[i] = -std::numeric_limits<double>::infinity();
    any = true;
  }
  return any;
}

}  // namespace tensordump::kernels
