#pragma once

#include <algorithm>

#include "kernels/profile.h"
#include "kernels/rule.h"
#include "kernels/sample.h"

// The bound on each element's error. Rounding goes by the size of what an element was computed from, for which the
// values around it stand in: that is the element's scale. docs/tolerance.md has the reasons and the calibration.
namespace tensordump::kernels {

// The elements of a chunk that are past their bounds. The worst one's amount is by how much.
struct Excesses {
  double count = 0;
  Argmax worst;
};

class Bounds {
 public:
  Bounds(const Rule& rule, const Comparison& total, std::span<const Point> sample);

  // The median magnitude, or 0 if there is none.
  double typical() const { return typical_; }
  // An error that is rounding at any element, whatever a profile will say.
  double floor() const { return atolFor(least_); }

  void refine(Profile profile) { profile_ = std::move(profile); }
  WrongSlice wrongSlice() const { return profile_.wrongSlice(rule_, floor()); }

  // The least absolute tolerance of any element, and that of an ordinary one.
  double leastAtol() const;
  double usualAtol() const;
  // `size` is the element's magnitude in b.
  double atolAt(uint64_t index, double size) const { return atolFor(scaleAt(index, size)); }

  // The greater of `known` and an element's error over its scale.
  double greaterError(double known, uint64_t index, double size, double error) const;

  Excesses excessesIn(const Chunk& chunk, Masks masks) const;

 private:
  // These two may be under the least scale.
  double scaleOf(double size, Slice row, Slice column) const;
  double scaleAt(uint64_t index, double size) const;

  double atolFor(double scale) const { return rule_.atol + rule_.atolPerScale * std::max(scale, least_); }

  Rule rule_;
  double whole_;         // the scale of the pair as a whole
  double least_, most_;  // of all scales
  double typical_ = 0;
  double usual_;  // the scale of a small element in an ordinary row and column
  Profile profile_;
};

}  // namespace tensordump::kernels
