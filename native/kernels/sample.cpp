#include "kernels/sample.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>

#include "kernels/reals.h"

namespace tensordump::kernels {
namespace {

static_assert(kSampleSize <= kCompareBlock);

// The finalizer of SplitMix64. Places at a fixed distance could all fall in one column.
uint64_t hash(uint64_t x) {
  x = (x + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  return (x ^ (x >> 27)) * 0x94d049bb133111eb;
}

bool isPoint(double a, double b, Masks masks) {
  const auto isMask = [&](double value) { return masks.reach(-value) && masks.contain(value); };
  return (a != 0 || b != 0) && !isMask(a) && !isMask(b);
}

// Sizes that the compiler knows become single moves.
void copyElement(std::byte* to, Operand from) {
  switch (const size_t bytes = elementBytes(from.dtype)) {
    case 2:
      std::memcpy(to, from.values, 2);
      break;
    case 4:
      std::memcpy(to, from.values, 4);
      break;
    default:
      std::memcpy(to, from.values, bytes);
  }
}

}  // namespace

double Point::size() const { return std::max(std::abs(a), std::abs(b)); }

EvenSample::EvenSample(Dtype a, Dtype b, uint64_t count)
    : dtypeA_(a),
      dtypeB_(b),
      count_(count),
      parts_(std::min<uint64_t>(count, kSampleSize)),
      step_(std::max(1.0, static_cast<double>(count) / kSampleSize)),
      bytes_(parts_ * (elementBytes(a) + elementBytes(b))) {}

uint64_t EvenSample::indexOf(size_t part) const {
  if (parts_ == count_) return part;
  const double within = static_cast<int32_t>(hash(part) >> 40) * 0x1p-24;
  return static_cast<int64_t>((static_cast<int32_t>(part) + within) * step_);
}

void EvenSample::add(const Chunk& chunk) {
  std::byte* const bs = bytes_.data() + parts_ * elementBytes(dtypeA_);
  for (auto part = static_cast<size_t>(std::max(0.0, chunk.first / step_ - 1)); part < parts_; part++) {
    const uint64_t index = indexOf(part);
    if (index < chunk.first) continue;
    if (index - chunk.first >= chunk.count) break;
    copyElement(bytes_.data() + part * elementBytes(dtypeA_), chunk.a.from(index - chunk.first));
    copyElement(bs + part * elementBytes(dtypeB_), chunk.b.from(index - chunk.first));
  }
}

std::vector<Point> EvenSample::points(Masks masks) const {
  const Operand as{dtypeA_, bytes_.data()};
  const RealPairs block(as, {dtypeB_, as.from(parts_).values}, parts_, {});
  std::vector<Point> points;
  points.reserve(parts_);
  for (size_t i = 0; i < parts_; i++) {
    if (isPoint(block.a[i], block.b[i], masks)) points.push_back({indexOf(i), block.a[i], block.b[i], block.error[i]});
  }
  return points;
}

bool SparseSample::wants(uint64_t index) const { return std::countl_zero(hash(index)) >= halvings_; }

void SparseSample::keep(const Point& point) {
  points_.push_back(point);
  while (points_.size() > kSampleSize) {
    halvings_++;
    std::erase_if(points_, [&](const Point& kept) { return !wants(kept.index); });
  }
}

void SparseSample::add(const Chunk& chunk, Masks masks) {
  for (size_t at = 0; at < chunk.count; at += kCompareBlock) {
    const size_t count = std::min(kCompareBlock, chunk.count - at);
    const RealPairs block(chunk.a.from(at), chunk.b.from(at), count, {});
    for (size_t i = 0; i < count; i++) {
      const Point point{chunk.first + at + i, block.a[i], block.b[i], block.error[i]};
      if (point.size() > 0 && wants(point.index) && isPoint(point.a, point.b, masks)) keep(point);
    }
  }
}

void SparseSample::merge(const SparseSample& other) {
  halvings_ = std::max(halvings_, other.halvings_);
  std::erase_if(points_, [&](const Point& kept) { return !wants(kept.index); });
  for (const Point& point : other.points_) {
    if (wants(point.index)) keep(point);
  }
}

double greatest(std::vector<double>& values, size_t k) {
  const auto place = values.begin() + static_cast<ptrdiff_t>(k - 1);
  std::ranges::nth_element(values, place, std::greater());
  return *place;
}

}  // namespace tensordump::kernels
