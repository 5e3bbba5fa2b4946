#pragma once

namespace tensordump::kernels {

// lib/native/compare.ts describes the fields, and lib/native/tolerance.ts has their values.
struct Rule {
  double atol;
  double rtol;
  double atolPerScale;
  double reach;
  double leastScale;
  double grain;
  double steady;
  double noise;
  double scatter;
  double fewest;

  // Whether bounds follow the values, as they do by default for floats.
  bool adapts() const { return atolPerScale > 0; }
};

}  // namespace tensordump::kernels
