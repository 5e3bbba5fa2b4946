#include "kernels/profile.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/sample.h"

namespace tensordump::kernels {
namespace {

// Rounding leaves no error at over this many times the typical one of its slice's largest value.
constexpr double kErrorSpread = 64;
// The tolerance of a 16-bit float is at least this many of its rounding steps.
constexpr double kStepsPerTolerance = 8;
// In correct runs of real models, a slice's errors reach about 20 times those of the others, and more by chance
// if it has fewer values than this.
constexpr double kStandsOut = 32, kSteadyCount = 32;
// One side may round exactly as the other does. A slice then counts as having this share of `rtol`.
constexpr double kLeastNoise = 1.0 / 64;
constexpr uint32_t kFewestInSlice = 8;

double fromWord(int32_t word) { return std::bit_cast<double>(static_cast<uint64_t>(word) << 32); }

double gainOf(double level) { return std::exp2(std::clamp(level / kLevelsPerDoubling, -500.0, 500.0)); }

double levelOf(double value) { return upperWord(value) >> kLevelShift; }

double levelsIn(double gain) { return std::log2(gain) * kLevelsPerDoubling; }

}  // namespace

bool Profile::suits(std::span<const uint64_t> shape) {
  return std::ranges::count_if(shape, [](uint64_t extent) { return extent > 1; }) > 1;
}

Profile::Profile(std::span<const uint64_t> shape, double typical) : typicalLevel_(upperWord(typical) >> kLevelShift) {
  while (shape.back() == 1) shape = shape.first(shape.size() - 1);
  columnAxis_ = shape.size() - 1;
  rowLength_ = shape.back();
  if (rowLength_ <= kMostSlices) columnLevels_.resize(rowLength_);
  columnTotals_ = Totals(columnLevels_.size());
  for (size_t axis = columnAxis_; axis-- > 0; rowCount_ *= shape[axis]) {
    if (shape[axis] > 1 && shape[axis] <= kMostSlices) axes_.push_back({axis, rowCount_, Totals(shape[axis]), {}});
  }
  while ((rowCount_ - 1) >> rowShift_ >= kMostSlices) rowShift_++;
  rowLevels_.resize(((rowCount_ - 1) >> rowShift_) + 1);
}

void Profile::add(const Chunk& chunk, Masks masks) {
  for (size_t at = 0; at < chunk.count; at += kCompareBlock) {
    const size_t length = std::min(kCompareBlock, chunk.count - at);
    const RealPairs values(chunk.a.from(at), chunk.b.from(at), length, masks);
    Logarithms block;
    takeLogarithms(values, length, typicalLevel_, block);
    uint64_t row = (chunk.first + at) / rowLength_, column = (chunk.first + at) % rowLength_;
    for (size_t i = 0; i < length; row++, column = 0) {
      const size_t run = std::min<uint64_t>(length - i, rowLength_ - column);
      addRun(block, i, row, column, run);
      i += run;
    }
  }
}

void Profile::addRun(const Logarithms& block, size_t start, uint64_t row, uint64_t column, size_t count) {
  const auto [level, size, error, peak, filled] = totalOfRow(block, start, count);
  rowLevels_[row >> rowShift_] += level;
  for (Axis& axis : axes_) {
    const size_t slice = axis.sliceOf(row);
    axis.totals.sizes[slice] += size;
    axis.totals.errors[slice] += error;
    axis.totals.peaks[slice] = std::max(axis.totals.peaks[slice], peak);
    axis.totals.filled[slice] += filled;
  }
  if (columnLevels_.empty()) return;
  auto& [sizes, errors, peaks, counts] = columnTotals_;
  addToColumns(block, start, count,
               {&columnLevels_[column], &sizes[column], &errors[column], &peaks[column], &counts[column]});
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
double Profile::Totals::limitOf(size_t slice, const Rule& rule, int32_t typicalLevel) const {
  if (filled[slice] < std::max(2.0, rule.fewest)) return Slice().limit;
  const double peak = fromWord(peaks[slice]), count = filled[slice];
  const double relativeError = gainOf((errors[slice] - sizes[slice]) / count);
  const double times = std::max(kErrorSpread * relativeError / rule.atolPerScale, rule.reach / 2);
  const int32_t peakLevel = peaks[slice] >> kLevelShift;
  const bool even = gainOf(peakLevel - sizes[slice] / count) <= rule.reach;
  // Under one rounding step of the other values, cancellation leaves no values of one size. They are another quantity,
  // as scores beside pixels are.
  if (even && gainOf(peakLevel - typicalLevel) < rule.atolPerScale / kStepsPerTolerance) return 2 * peak;
  return peak * (even ? std::min(times, 2 * rule.reach) : times);
}

// Cancellation leaves a slice with large relative errors, and a large slice has large absolute ones. Only a wrong one
// has both.
WrongSlice Profile::Totals::wrongSlice(size_t axis, const Rule& rule, double floor) const {
  std::vector<size_t> slices;
  for (size_t i = 0; i < filled.size(); i++) {
    if (filled[i] >= kFewestInSlice) slices.push_back(i);
  }
  const auto size = [&](size_t i) { return static_cast<double>(sizes[i]) / filled[i]; };
  const auto error = [&](size_t i) { return static_cast<double>(errors[i]) / filled[i]; };
  const auto relative = [&](size_t i) { return error(i) - size(i); };
  const auto isOff = [least = levelsIn(rule.rtol), rounding = levelOf(floor), &relative, &error](size_t i) {
    return relative(i) > least && error(i) > rounding;
  };
  if (std::ranges::none_of(slices, isOff)) return {};

  const auto kthGreatest = [&](size_t k, const auto& level) {
    std::vector<double> levels(slices.size());
    std::ranges::transform(slices, levels.begin(), level);
    return greatest(levels, std::min(k, levels.size()));
  };
  // An activation may squeeze most slices towards 0, with their errors, so the usual error is that of the worse ones.
  const size_t half = slices.size() / 2 + 1, tenth = slices.size() / 10 + 2;
  const double leastNoise = levelsIn(kLeastNoise * rule.rtol);
  const double usualError = std::max(kthGreatest(tenth, error), kthGreatest(half, size) + leastNoise);
  const double usualRelative = std::max(kthGreatest(half, relative), leastNoise);
  WrongSlice worst;
  for (const size_t i : slices) {
    if (!isOff(i) || gainOf(relative(i)) <= worst.relativeError) continue;
    const double margin = levelsIn(kStandsOut * std::sqrt(std::max(1.0, kSteadyCount / filled[i])));
    if (error(i) > usualError + margin && relative(i) > usualRelative + margin) {
      worst = {static_cast<double>(axis), static_cast<double>(i), gainOf(relative(i))};
    }
  }
  return worst;
}

WrongSlice Profile::wrongSlice(const Rule& rule, double floor) const {
  WrongSlice worst = columnTotals_.wrongSlice(columnAxis_, rule, floor);
  for (const Axis& axis : axes_) {
    worst = std::ranges::max(worst, axis.totals.wrongSlice(axis.number, rule, floor), {}, &WrongSlice::relativeError);
  }
  return worst;
}

void Profile::merge(const Profile& other) {
  for (size_t i = 0; i < rowLevels_.size(); i++) rowLevels_[i] += other.rowLevels_[i];
  for (size_t i = 0; i < columnLevels_.size(); i++) columnLevels_[i] += other.columnLevels_[i];
  columnTotals_.merge(other.columnTotals_);
  for (size_t i = 0; i < axes_.size(); i++) axes_[i].totals.merge(other.axes_[i].totals);
}

void Profile::finish(const Rule& rule) {
  const auto limitOf = [&](const Totals& totals, size_t slice) {
    const double limit = totals.limitOf(slice, rule, typicalLevel_);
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
