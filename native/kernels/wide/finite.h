#pragma once

#include "kernels/wide/decode.h"

namespace tensordump::kernels::TENSORDUMP_WIDTH {

inline bool allFinite(std::span<const float> values) {
  Mask<float> lanes = ~Mask<float>{};
  size_t i = 0;
#pragma GCC unroll 4
  for (; i < values.size() / kLanes<float> * kLanes<float>; i += kLanes<float>) {
    lanes &= absolute(load<Floats>(&values[i])) < kInfinity<float>;
  }
  bool finite = true;
  for (size_t lane = 0; lane < kLanes<float>; lane++) finite &= lanes[lane] != 0;
  for (; i < values.size(); i++) finite &= std::isfinite(values[i]);
  return finite;
}

}  // namespace tensordump::kernels::TENSORDUMP_WIDTH
