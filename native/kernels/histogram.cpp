#include "kernels/histogram.h"

#include <cmath>
#include <limits>
#include <vector>

#include "kernels/variants.h"

namespace tensordump::kernels {
namespace {

const Width& widestForBins() {
  static const Width& width = *supportedWidths().back();
  return width;
}

// The least Value that is not below the edge.
template <class Value>
Value roundedUp(double edge) {
  const auto nearest = static_cast<Value>(edge);
  return nearest < edge ? std::nextafter(nearest, std::numeric_limits<Value>::infinity()) : nearest;
}

template <class Value>
void countValuesInBins(CountReaching<Value>* countReaching, std::span<const Value> values,
                       std::span<const double> edges, std::span<double> counts) {
  // The outer levels take in every finite value, and no other.
  std::vector<Value> levels{std::numeric_limits<Value>::lowest()};
  for (const double edge : edges.subspan(1, counts.size() - 1)) levels.push_back(roundedUp<Value>(edge));
  levels.push_back(std::numeric_limits<Value>::infinity());

  std::vector<double> reaching(levels.size());
  countReaching(values, levels, reaching.data());
  for (size_t bin = 0; bin < counts.size(); bin++) counts[bin] += reaching[bin] - reaching[bin + 1];
}

}  // namespace

void countInBins(std::span<const float> values, std::span<const double> edges, std::span<double> counts) {
  countValuesInBins(widestForBins().countFloatsReaching, values, edges, counts);
}

void countInBins(std::span<const double> values, std::span<const double> edges, std::span<double> counts) {
  countValuesInBins(widestForBins().countDoublesReaching, values, edges, counts);
}

}  // namespace tensordump::kernels
