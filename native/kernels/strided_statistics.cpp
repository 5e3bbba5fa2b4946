// Only the indexes of the first NaN and infinity depend on the order of the elements. So a view is scanned in the order
// of memory, which for a transposed tensor needs no copy at all, and in its own only as far as it takes to find those.
#include <algorithm>
#include <cstdlib>
#include <utility>

#include "kernels/kernels.h"

namespace tensordump::kernels {
namespace {

template <class Done>
Stats scanUntil(Dtype dtype, const StridedView& view, uint64_t count, std::span<std::byte> scratch, Done done) {
  Stats total;
  for (uint64_t at = 0; at < count && !done(total); at += scratch.size() / view.elementBytes) {
    const auto block = scratch.first(std::min<uint64_t>(scratch.size(), (count - at) * view.elementBytes));
    gather(view, at, block);
    merge(total, statistics(dtype, block));
  }
  return total;
}

}  // namespace

Stats statistics(Dtype dtype, const StridedView& view, std::span<std::byte> scratch) {
  const size_t ndim = view.shape.size();
  // The widest step comes first, and before it those of zero, which repeat all the rest.
  const auto key = [&](size_t axis) { return std::pair(view.strides[axis] != 0, -std::abs(view.strides[axis])); };
  size_t order[kMaxNdim];
  for (size_t axis = 0; axis < ndim; axis++) {
    size_t* place = std::ranges::upper_bound(order, order + axis, key(axis), {}, key);
    std::copy_backward(place, order + axis, order + axis + 1);
    *place = axis;
  }

  int64_t shape[kMaxNdim], strides[kMaxNdim];
  uint64_t count = 1;
  bool dense = true;
  for (size_t i = ndim; i-- > 0; count *= shape[i]) {
    shape[i] = view.shape[order[i]];
    strides[i] = view.strides[order[i]];
    dense &= shape[i] == 1 || static_cast<uint64_t>(strides[i]) == count;
  }
  const StridedView sorted{view.origin, view.elementBytes, {shape, ndim}, {strides, ndim}};
  Stats stats = dense ? statistics(dtype, {view.origin, count * view.elementBytes})
                      : scanUntil(dtype, sorted, count, scratch, [](const Stats&) { return false; });
  if (std::is_sorted(order, order + ndim)) return stats;

  const Stats start = scanUntil(dtype, view, count, scratch, [&](const Stats& seen) {
    return (seen.firstNaN < 0) == (stats.firstNaN < 0) && (seen.firstInf < 0) == (stats.firstInf < 0);
  });
  stats.firstNaN = start.firstNaN;
  stats.firstInf = start.firstInf;
  return stats;
}

}  // namespace tensordump::kernels
