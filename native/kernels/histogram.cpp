#include "kernels/histogram.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace tensordump::kernels {
namespace {

constexpr size_t kBinnedAtOnce = 512;

template <class Value>
void countValuesInBins(std::span<const Value> values, std::span<const double> edges, std::span<double> counts) {
  // Halves, since the whole range of a float64 tensor may overflow.
  const double origin = edges.front() / 2;
  const double bins = static_cast<double>(counts.size());
  const double scale = bins / (edges.back() / 2 - origin);
  const int32_t last = static_cast<int32_t>(counts.size()) - 1;
  const auto binOf = [&](double value) -> int32_t {
    const double place = (value / 2 - origin) * scale;
    const bool inside = place >= 0 && place < bins;
    if (!inside && !std::isfinite(value)) return -1;
    const int32_t bin = inside ? static_cast<int32_t>(place) : place > 0 ? last : 0;
    // Rounding can put a value that lies on an edge one bin off.
    if (value < edges[bin] && bin > 0) return bin - 1;
    return value >= edges[bin + 1] && bin < last ? bin + 1 : bin;
  };

  // Two loops, because a store to a count would make the next load wait until its bin had been worked out.
  int32_t found[kBinnedAtOnce];
  for (size_t at = 0; at < values.size(); at += kBinnedAtOnce) {
    const size_t count = std::min(kBinnedAtOnce, values.size() - at);
    for (size_t i = 0; i < count; i++) found[i] = binOf(values[at + i]);
    for (size_t i = 0; i < count; i++) {
      if (found[i] >= 0) counts[found[i]]++;
    }
  }
}

}  // namespace

void countInBins(std::span<const float> values, std::span<const double> edges, std::span<double> counts) {
  countValuesInBins(values, edges, counts);
}

void countInBins(std::span<const double> values, std::span<const double> edges, std::span<double> counts) {
  countValuesInBins(values, edges, counts);
}

}  // namespace tensordump::kernels
