#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/compare.h"
#include "kernels/logarithms.h"
#include "kernels/rule.h"

// How large b's values and the errors are in each slice: in each row, which runs along the last axis, and at each index
// of each axis. It adds up integers, so the result does not depend on the order of the pieces.
namespace tensordump::kernels {

// Bounds the memory. A longer axis has no slices, and neighbouring rows share one if there are more.
inline constexpr uint64_t kMostSlices = 65536;

// What a slice says of the values in it.
struct Slice {
  // The product of a row's and a column's is the size to expect where they cross, over the tensor's typical size.
  double gain = 1;
  // No scale in it is greater, however large the rest of the tensor is.
  double limit = std::numeric_limits<double>::infinity();
};

// The values at one index of an axis, whose errors are far larger than those at the others.
struct WrongSlice {
  double axis = 0, index = 0;
  double relativeError = 0;  // the geometric mean, or 0 if there is no such slice
};

class Profile {
 public:
  // Of a tensor of which nothing is known.
  Profile() = default;
  // `typical` is the tensor's median magnitude, and above 0.
  Profile(std::span<const uint64_t> shape, double typical);

  // Whether the shape has slices to tell apart.
  static bool suits(std::span<const uint64_t> shape);

  void add(const Chunk& chunk, Masks masks);
  void merge(const Profile& other);
  // Makes the slices readable.
  void finish(const Rule& rule);

  uint64_t rowLength() const { return rowLength_; }
  // The limit is the least of those of the slices that the row lies in.
  Slice row(uint64_t row) const;
  // Empty if the rows are too long.
  std::span<const Slice> columns() const { return columns_; }
  double leastLimit() const { return leastLimit_; }
  // The one with the largest relative error. Errors up to `floor` are rounding.
  WrongSlice wrongSlice(const Rule& rule, double floor) const;

 private:
  // For each slice.
  struct Totals {
    explicit Totals(size_t slices = 0) : sizes(slices), errors(slices), peaks(slices), filled(slices) {}
    void merge(const Totals& other);
    double limitOf(size_t slice, const Rule& rule, int32_t typicalLevel) const;
    WrongSlice wrongSlice(size_t axis, const Rule& rule, double floor) const;

    std::vector<int64_t> sizes, errors;  // sums of the logarithms, where b is not 0
    std::vector<int32_t> peaks;          // the upper half of the bits of its largest magnitude
    std::vector<uint32_t> filled;        // how many of its values are not 0
  };

  struct Axis {
    size_t number;
    uint64_t rowsPerIndex;
    Totals totals;
    std::vector<double> limits;

    size_t sliceOf(uint64_t row) const { return row / rowsPerIndex % totals.peaks.size(); }
  };

  void addRun(const Logarithms& block, size_t start, uint64_t row, uint64_t column, size_t count);

  int32_t typicalLevel_ = 0;
  size_t columnAxis_ = 0;
  uint64_t rowLength_ = UINT64_MAX;
  uint64_t rowCount_ = 1;
  int rowShift_ = 0;
  std::vector<int64_t> rowLevels_, columnLevels_;  // sums of the logarithms of magnitudes over the typical one
  Totals columnTotals_;
  std::vector<Axis> axes_;  // all but the last

  std::vector<double> rowGains_;
  std::vector<Slice> columns_;
  double leastLimit_ = std::numeric_limits<double>::infinity();
};

}  // namespace tensordump::kernels
