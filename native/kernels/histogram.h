#pragma once

#include <span>

namespace tensordump::kernels {

// A bin holds its lower edge, and the last holds its upper edge too.
struct Bins {
  std::span<const double> edges;  // rising, and one more than the bins
  std::span<double> counts;
};

// Adds the finite values, which must lie within the edges, to the counts of their bins. The time grows with the bins.
void countInBins(std::span<const float> values, Bins bins);
void countInBins(std::span<const double> values, Bins bins);

}  // namespace tensordump::kernels
