#pragma once

#include <memory>

#include "kernels/compare.h"
#include "kernels/rule.h"
#include "parallel/values.h"

namespace tensordump::parallel {

struct Side {
  Dtype dtype;
  std::unique_ptr<Values> values;
};

struct Pair {
  uint64_t count;
  std::vector<uint64_t> shape;  // of b
  kernels::Rule rule;
  Side a, b;
};

// Every field is a double, so that lib/native/compare.ts reads the struct from a Float64Array.
struct Outcome {
  double faultA, faultB;
  double differing, maxAbs, maxRel, cosine, snr, error;
  double atol;  // at the worst element if that is past its bound, and otherwise at an ordinary one
  double driftKind, driftAmount, driftAxis, driftIndex;
  double mayBeCancellation;
  // The element furthest past the tolerance, or with the largest error if none is past it.
  double worstIndex;
  kernels::Element worstA, worstB;
};

// Compares in pieces that fit a core's cache, on as many threads as pay. All are joined before it returns.
void comparePairs(std::span<const Pair> pairs, kernels::Masks masks, std::span<Outcome> outcomes);

}  // namespace tensordump::parallel
