#pragma once

#include <cstdint>
#include <vector>

#include "kernels/compare.h"

// A few hundred of a pair's elements, from which medians are taken in fixed memory. Which ones they are depends on the
// pair alone, and not on how it is cut into pieces or shared between threads.
namespace tensordump::kernels {

inline constexpr size_t kSampleSize = 512;

// An element that is finite, no mask, and not 0 on both sides.
struct Point {
  uint64_t index;
  double a, b, error;

  double size() const;
};

// One element from each of `kSampleSize` equal parts. It only copies bytes until the points are asked for.
class EvenSample {
 public:
  EvenSample(Dtype a, Dtype b, uint64_t count);

  // Threads may add different chunks at once.
  void add(const Chunk& chunk);
  std::vector<Point> points(Masks masks) const;

 private:
  uint64_t indexOf(size_t part) const;

  Dtype dtypeA_, dtypeB_;
  uint64_t count_;
  size_t parts_;
  double step_;
  std::vector<std::byte> bytes_;  // all of a's, and then b's
};

// For a pair that is mostly zeros or masks. It looks at every element, and keeps the points with the lowest hashes.
class SparseSample {
 public:
  void add(const Chunk& chunk, Masks masks);
  void merge(const SparseSample& other);
  const std::vector<Point>& points() const { return points_; }

 private:
  bool wants(uint64_t index) const;
  void keep(const Point& point);

  int halvings_ = 0;
  std::vector<Point> points_;
};

// The `k`th greatest, from 1. It reorders the values.
double greatest(std::vector<double>& values, size_t k);

}  // namespace tensordump::kernels
