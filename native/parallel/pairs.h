#pragma once

#include <memory>

#include "kernels/compare.h"
#include "parallel/values.h"

namespace tensordump::parallel {

struct Side {
  Dtype dtype;
  std::unique_ptr<Values> values;
};

// The absolute tolerance is `atol`, plus `atolPerScale` times the power of two that is nearest to the pair's scale.
struct Rule {
  double atol;
  double atolPerScale;
  double rtol;
};

struct Pair {
  uint64_t count;
  Rule rule;
  Side a, b;
};

// Every field is a double, so that lib/native/compare.ts reads the struct from a Float64Array.
struct Outcome {
  double faultA, faultB;
  double differing, maxAbs, maxRel, cosine, snr, scale, atol;
  // The element furthest past the tolerance, or with the largest error if none is past it.
  double worstIndex;
  kernels::Element worstA, worstB;
};

// Compares in pieces that fit a core's cache, on as many threads as pay. All are joined before it returns.
void comparePairs(std::span<const Pair> pairs, std::span<Outcome> outcomes);

}  // namespace tensordump::parallel
