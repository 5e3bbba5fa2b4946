#include "kernels/profile.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/reals.h"

namespace tensordump::kernels {
namespace {

// The upper bits of a double are nearly its logarithm. A level is such a logarithm, in 256ths of a doubling.
constexpr int kLevelShift = 12;
constexpr double kLevelsPerDoubling = 256;
// Values near 0 say little of a slice's size, and must not outweigh its large ones.
constexpr int32_t kLowestLevel = -4 * 256;
// An error of 0 counts as this far below its value.
constexpr int32_t kLowestErrorLevel = -16 * 256;
constexpr int32_t kInfinityWord = 0x7ff00000;
// Rounding leaves no error at over this many times the typical one of its slice's largest value.
constexpr double kErrorSpread = 64;

constexpr int32_t upperWord(double value) { return static_cast<int32_t>(std::bit_cast<uint64_t>(value) >> 32); }

double fromWord(int32_t word) { return std::bit_cast<double>(static_cast<uint64_t>(word) << 32); }

double gainOf(double level) { return std::exp2(std::clamp(level / kLevelsPerDoubling, -500.0, 500.0)); }

}  // namespace

bool Profile::suits(std::span<const uint64_t> shape) {
  return std::ranges::count_if(shape, [](uint64_t extent) { return extent > 1; }) > 1;
}

Profile::Profile(std::span<const uint64_t> shape, double typical) : typicalLevel_(upperWord(typical) >> kLevelShift) {
  while (shape.back() == 1) shape = shape.first(shape.size() - 1);
  rowLength_ = shape.back();
  if (rowLength_ <= kMostSlices) columnLevels_.resize(rowLength_);
  columnTotals_ = Totals(columnLevels_.size());
  for (size_t axis = shape.size() - 1; axis-- > 0; rowCount_ *= shape[axis]) {
    if (shape[axis] > 1 && shape[axis] <= kMostSlices) axes_.push_back({rowCount_, Totals(shape[axis]), {}});
  }
  while ((rowCount_ - 1) >> rowShift_ >= kMostSlices) rowShift_++;
  rowLevels_.resize(((rowCount_ - 1) >> rowShift_) + 1);
}

struct Profile::Logarithms {
  int32_t words[kCompareBlock], levels[kCompareBlock], errors[kCompareBlock];
};

void Profile::add(const Stretch& stretch, Masks masks) {
  const int32_t typical = typicalLevel_;
  for (size_t at = 0; at < stretch.count; at += kCompareBlock) {
    const size_t length = std::min(kCompareBlock, stretch.count - at);
    const RealPairs values(stretch.a.from(at), stretch.b.from(at), length, masks);
    Logarithms block;
    for (size_t i = 0; i < length; i++) {
      const int32_t bits = upperWord(values.b[i]), word = bits & INT32_MAX, level = word >> kLevelShift;
      const int32_t error = std::max(upperWord(values.error[i]) >> kLevelShift, level + kLowestErrorLevel);
      // Zeros, and what may be a mask, count as typical.
      const int32_t limit = bits < 0 ? upperWord(kSentinel) : kInfinityWord;
      block.levels[i] = std::max(level - typical, kLowestLevel) & -((word != 0) & (word < limit));
      block.errors[i] = error & -(word != 0);
      block.words[i] = word;
    }
    uint64_t row = (stretch.first + at) / rowLength_, column = (stretch.first + at) % rowLength_;
    for (size_t i = 0; i < length; row++, column = 0) {
      const size_t run = std::min<uint64_t>(length - i, rowLength_ - column);
      addRun(block, i, row, column, run);
      i += run;
    }
  }
}

void Profile::addRun(const Logarithms& block, size_t start, uint64_t row, uint64_t column, size_t count) {
  const int32_t *words = block.words + start, *levels = block.levels + start, *errors = block.errors + start;
  int32_t level = 0, size = 0, error = 0, peak = 0;
  uint32_t filled = 0;
  for (size_t i = 0; i < count; i++) {
    level += levels[i];
    size += words[i] >> kLevelShift;
    error += errors[i];
    peak = std::max(peak, words[i]);
    filled += words[i] != 0;
  }
  rowLevels_[row >> rowShift_] += level;
  for (Axis& axis : axes_) {
    const size_t slice = axis.sliceOf(row);
    axis.totals.sizes[slice] += size;
    axis.totals.errors[slice] += error;
    axis.totals.peaks[slice] = std::max(axis.totals.peaks[slice], peak);
    axis.totals.filled[slice] += filled;
  }
  if (columnLevels_.empty()) return;
  for (size_t i = 0; i < count; i++) {
    columnLevels_[column + i] += levels[i];
    columnTotals_.errors[column + i] += errors[i];
  }
  for (size_t i = 0; i < count; i++) {
    columnTotals_.sizes[column + i] += words[i] >> kLevelShift;
  }
  for (size_t i = 0; i < count; i++) {
    columnTotals_.peaks[column + i] = std::max(columnTotals_.peaks[column + i], words[i]);
    columnTotals_.filled[column + i] += words[i] != 0;
  }
}

void Profile::Totals::merge(const Totals& other) {
  for (size_t i = 0; i < peaks.size(); i++) {
    sizes[i] += other.sizes[i];
    errors[i] += other.errors[i];
    peaks[i] = std::max(peaks[i], other.peaks[i]);
    filled[i] += other.filled[i];
  }
}

// A slice may be small because cancellation or an activation left little of it, and then its relative errors are large
// throughout. So it is held to its own peak only as far as most of its errors are, unless its values are of one size.
double Profile::Totals::limitOf(size_t slice, const Rule& rule) const {
  if (filled[slice] < std::max(2.0, rule.fewest)) return Slice().limit;
  const double peak = fromWord(peaks[slice]), count = filled[slice];
  const double relativeError = gainOf((errors[slice] - sizes[slice]) / count);
  const double times = std::max(kErrorSpread * relativeError / rule.atolPerScale, rule.reach / 2);
  const bool even = gainOf((peaks[slice] >> kLevelShift) - sizes[slice] / count) <= rule.reach;
  return peak * (even ? std::min(times, 2 * rule.reach) : times);
}

void Profile::merge(const Profile& other) {
  for (size_t i = 0; i < rowLevels_.size(); i++) rowLevels_[i] += other.rowLevels_[i];
  for (size_t i = 0; i < columnLevels_.size(); i++) columnLevels_[i] += other.columnLevels_[i];
  columnTotals_.merge(other.columnTotals_);
  for (size_t i = 0; i < axes_.size(); i++) axes_[i].totals.merge(other.axes_[i].totals);
}

void Profile::finish(const Rule& rule) {
  const auto limitOf = [&](const Totals& totals, size_t slice) {
    const double limit = totals.limitOf(slice, rule);
    leastLimit_ = std::min(leastLimit_, limit);
    return limit;
  };
  for (Axis& axis : axes_) {
    for (size_t i = 0; i < axis.totals.peaks.size(); i++) axis.limits.push_back(limitOf(axis.totals, i));
  }
  const double length = rowLength_, rows = rowCount_;
  for (uint64_t i = 0; i < rowLevels_.size(); i++) {
    const double sharing = std::min(uint64_t{1} << rowShift_, rowCount_ - (i << rowShift_));
    rowGains_.push_back(gainOf(rowLevels_[i] / (sharing * length)));
  }
  // The rows' gains hold the mean of the whole already.
  const double mean = std::accumulate(rowLevels_.begin(), rowLevels_.end(), 0.0) / (rows * length);
  for (size_t i = 0; i < columnLevels_.size(); i++) {
    columns_.push_back({gainOf(columnLevels_[i] / rows - mean), limitOf(columnTotals_, i)});
  }
}

Slice Profile::row(uint64_t row) const {
  Slice slice;
  if (!rowGains_.empty()) slice.gain = rowGains_[row >> rowShift_];
  for (const Axis& axis : axes_) slice.limit = std::min(slice.limit, axis.limits[axis.sliceOf(row)]);
  return slice;
}

}  // namespace tensordump::kernels
