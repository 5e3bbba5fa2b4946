#pragma once

#include <cstddef>
#include <span>

// The values that models fill masks with. lib/tensor/mask.ts defines them, and hands over their ranges.
namespace tensordump::kernels {

struct MaskRange {
  double low, high;
  double lowest;  // 1 for -Inf and for a dtype's lowest value, and 0 for a round number
};

class Masks {
 public:
  Masks() = default;
  // Both ends of the ranges ascend.
  explicit Masks(std::span<const MaskRange> ranges) : ranges_(ranges) {}

  // Whether any value of at most this magnitude can be a mask.
  bool reach(double magnitude) const { return !ranges_.empty() && -magnitude <= ranges_.back().high; }
  bool contain(double value) const { return rangeOf(value) != nullptr; }

  // Where both sides are masked, each with a fill of its own, makes both -Inf. Returns whether there was such a place.
  bool unify(double* as, double* bs, size_t count) const;

 private:
  const MaskRange* rangeOf(double value) const;

  std::span<const MaskRange> ranges_;
};

}  // namespace tensordump::kernels
