#include <cmath>
#include <limits>
#include <vector>

#include "kernels/variants.h"

namespace tensordump::kernels {
namespace {

// The least Value that is not below the edge.
template <class Value>
Value roundedUp(double edge) {
  const auto nearest = static_cast<Value>(edge);
  return nearest < edge ? std::nextafter(nearest, std::numeric_limits<Value>::infinity()) : nearest;
}

template <class Value>
void countValuesInBins(CountReaching<Value>* countReaching, std::span<const Value> values, Bins bins) {
  const auto [edges, counts] = bins;
  // The outer levels take in every finite value, and no other.
  std::vector<Value> levels{std::numeric_limits<Value>::lowest()};
  for (const double edge : edges.subspan(1, counts.size() - 1)) levels.push_back(roundedUp<Value>(edge));
  levels.push_back(std::numeric_limits<Value>::infinity());

  std::vector<double> reaching(levels.size());
  countReaching(values, levels, reaching.data());
  for (size_t bin = 0; bin < counts.size(); bin++) counts[bin] += reaching[bin] - reaching[bin + 1];
}

}  // namespace

void countInBinsWith(const Width& width, std::span<const float> values, Bins bins) {
  countValuesInBins(width.countFloatsReaching, values, bins);
}

void countInBinsWith(const Width& width, std::span<const double> values, Bins bins) {
  countValuesInBins(width.countDoublesReaching, values, bins);
}

}  // namespace tensordump::kernels
