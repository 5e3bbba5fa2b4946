#pragma once

#include <span>

namespace tensordump::kernels {

// Adds the finite values, which must lie within the edges, to the counts of their bins. The edges rise, and are
// one more than the bins. A bin holds its lower edge, and the last holds its upper edge too. The time grows with the
// bins.
void countInBins(std::span<const float> values, std::span<const double> edges, std::span<double> counts);
void countInBins(std::span<const double> values, std::span<const double> edges, std::span<double> counts);

}  // namespace tensordump::kernels
