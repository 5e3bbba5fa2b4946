#pragma once

#include "kernels/wide/lanes.h"

namespace tensordump::kernels::TENSORDUMP_WIDTH {

// For a histogram's few edges, comparing every value with each is quicker than working out its bin and adding to that.
template <class T>
void countReaching(std::span<const T> values, std::span<const T> levels, double* counts) {
  constexpr size_t kLevelsAtOnce = 6;
  for (size_t at = 0; at < values.size(); at += kBlock<T>) {
    const auto block = values.subspan(at, std::min(kBlock<T>, values.size() - at));
    for (size_t first = 0; first < levels.size(); first += kLevelsAtOnce) {
      const size_t taken = std::min(kLevelsAtOnce, levels.size() - first);
      Vector<T> level[kLevelsAtOnce];
      Mask<T> reaching[kLevelsAtOnce] = {};
      for (size_t k = 0; k < kLevelsAtOnce; k++) level[k] = splat(levels[first + std::min(k, taken - 1)]);
      size_t i = 0;
      for (; i + kLanes<T> <= block.size(); i += kLanes<T>) {
        const auto lanes = load<Vector<T>>(&block[i]);
        for (size_t k = 0; k < kLevelsAtOnce; k++) reaching[k] -= lanes >= level[k];
      }
      for (size_t k = 0; k < taken; k++) {
        counts[first + k] += static_cast<double>(fold<Fold::Sum>(reaching[k]));
        for (const T value : block.subspan(i)) counts[first + k] += value >= levels[first + k];
      }
    }
  }
}

}  // namespace tensordump::kernels::TENSORDUMP_WIDTH
