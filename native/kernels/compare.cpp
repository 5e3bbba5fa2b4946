// Drives the vector comparison, and goes element by element where plain doubles will not do: for complex values, for
// integers past 2^53, and at the ends of float64's range.
#include <cstring>

#include "kernels/complex.h"
#include "kernels/range.h"
#include "kernels/variants.h"

namespace tensordump::kernels {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool isInteger64(Dtype dtype) { return dtype == Dtype::Int64 || dtype == Dtype::Uint64; }

struct Number {
  double real, imaginary, rest;

  bool finite() const { return std::isfinite(real) && std::isfinite(imaginary); }
  bool nan() const { return std::isnan(real) || std::isnan(imaginary); }
  double size() const { return modulus(real, imaginary); }
  Element element() const { return {real, imaginary + rest}; }
};

// A block of one side, decoded.
class Numbers {
 public:
  Numbers(const Width& width, Operand operand, size_t count) : operand_(operand) {
    width.decode(operand.dtype, {operand.values, count * elementBytes(operand.dtype)}, parts_);
  }

  Number operator[](size_t i) const {
    if (isComplex(operand_.dtype)) return {parts_[2 * i], parts_[2 * i + 1], 0};
    if (!isInteger64(operand_.dtype)) return {parts_[i], 0, 0};
    uint64_t bits;
    std::memcpy(&bits, operand_.values + i * sizeof bits, sizeof bits);
    const double high =
        operand_.dtype == Dtype::Int64 ? static_cast<int64_t>(bits) >> 32 : static_cast<int64_t>(bits >> 32);
    return {parts_[i], 0, (high * 0x1p32 - parts_[i]) + static_cast<uint32_t>(bits)};
  }

 private:
  Operand operand_;
  double parts_[2 * kCompareBlock];
};

// The error of two finite numbers, times `scale`.
double distance(const Number& a, const Number& b, double scale) {
  const double real = (a.real * scale - b.real * scale) + (a.rest - b.rest) * scale;
  return std::min(modulus(real, a.imaginary * scale - b.imaginary * scale), std::numeric_limits<double>::max());
}

bool alike(const Number& a, const Number& b) {
  return (a.nan() && b.nan()) || (a.real == b.real && a.imaginary == b.imaginary);
}

Comparison compareExactly(const Width& width, Operand first, Operand second, size_t count, Tolerance tolerance) {
  const Numbers as(width, first, count), bs(width, second, count);
  Comparison result;
  result.count = count;
  for (size_t i = 0; i < count; i++) {
    if (as[i].finite() && bs[i].finite()) result.magnitude = std::max({result.magnitude, as[i].size(), bs[i].size()});
  }
  const double scale = safeScale(result.magnitude);
  for (size_t i = 0; i < count; i++) {
    const Number a = as[i], b = bs[i];
    double error = alike(a, b) ? 0 : kInfinity, excess = error, relative = error;
    if (a.finite() && b.finite()) {
      const double sizeA = a.size(), sizeB = b.size(), larger = std::max(sizeA, sizeB);
      error = distance(a, b, 1);
      excess = error - tolerance.rtol * sizeB;
      relative = larger > 1 ? distance(a, b, 0.25) / (larger * 0.25) : error > 0 ? error / larger : 0;
      const double squareB = (sizeB * scale) * (sizeB * scale), scaledError = distance(a, b, scale);
      result.sums.aa += (sizeA * scale) * (sizeA * scale);
      result.sums.bb += squareB;
      result.sums.ab += (a.real * scale) * (b.real * scale) + (a.imaginary * scale) * (b.imaginary * scale);
      result.sums.errors += scaledError * scaledError;
      if (b.real > -kSentinel && (b.real < kSentinel || error > 0)) {
        result.sums.typical += squareB;
        result.typical++;
        result.peak = std::max(result.peak, larger);
      }
    }
    result.differing += excess > tolerance.atol;
    result.maxRel = std::max(result.maxRel, relative);
    if (error > result.maxError.amount) result.maxError = {error, static_cast<double>(i), a.element(), b.element()};
    if (excess > result.maxExcess.amount) result.maxExcess = {excess, static_cast<double>(i), a.element(), b.element()};
  }
  return result;
}

// A block of real values as doubles, with -Inf on both sides where they have different masks.
struct Unified {
  Unified(const Width& width, Operand a, Operand b, size_t count, Masks masks) {
    width.decode(a.dtype, {a.values, count * elementBytes(a.dtype)}, as);
    width.decode(b.dtype, {b.values, count * elementBytes(b.dtype)}, bs);
    changed = masks.unify(as, bs, count);
  }

  static Operand operand(const double* values) { return {Dtype::Float64, reinterpret_cast<const std::byte*>(values)}; }

  double as[kCompareBlock], bs[kCompareBlock];
  bool changed;
};

// Finds the element of a block at which error - rtol * |b| is greatest, for a place that has only the block's index.
// Returns that amount, free of float's rounding.
double locate(Argmax& place, const Width& width, Operand first, Operand second, size_t total, double rtol,
              Masks masks) {
  const auto start = static_cast<size_t>(place.index);
  const size_t count = std::min(kCompareBlock, total - start);
  const Unified block(width, first.from(start), second.from(start), count, masks);
  const double *as = block.as, *bs = block.bs;
  double greatest = -kInfinity;
  for (size_t i = 0; i < count && greatest < kInfinity; i++) {
    double amount = std::abs(as[i] - bs[i]) - rtol * std::abs(bs[i]);
    if (amount <= greatest) continue;
    if (!std::isfinite(amount)) amount = alike({as[i], 0, 0}, {bs[i], 0, 0}) ? 0 : kInfinity;
    if (amount <= greatest) continue;
    greatest = amount;
    place = {place.amount, static_cast<double>(start + i), {as[i]}, {bs[i]}};
  }
  return greatest;
}

// A vector block gives its places this index past its start, which no element has, until `locate` finds theirs.
constexpr double kSomewhere = 0.5;

Comparison compareBlock(const Width& width, Operand a, Operand b, size_t count, Tolerance tolerance, Care& care) {
  Comparison block = width.compareBlock(a, b, count, tolerance, care);
  block.maxError.index = block.maxExcess.index = kSomewhere;
  const bool integers = isInteger64(a.dtype) || isInteger64(b.dtype);
  if (safeScale(block.magnitude) == 1 && !(integers && block.magnitude >= 0x1p53)) return block;
  return compareExactly(width, a, b, count, tolerance);
}

}  // namespace

Comparison compareWith(const Width& width, Operand a, Operand b, size_t count, Tolerance tolerance) {
  const bool complex = isComplex(a.dtype) || isComplex(b.dtype);
  Comparison total;
  Care care = Care::None;
  for (size_t at = 0; at < count; at += kCompareBlock) {
    const size_t length = std::min(kCompareBlock, count - at);
    Comparison block = complex ? compareExactly(width, a.from(at), b.from(at), length, tolerance)
                               : compareBlock(width, a.from(at), b.from(at), length, tolerance, care);
    // Two masks that stand for each other are at least as far apart as the least mask is from 0.
    if (!complex && tolerance.masks.reach(block.maxError.amount)) {
      if (const Unified both(width, a.from(at), b.from(at), length, tolerance.masks); both.changed) {
        Care guards = Care::Doubles;
        block = compareBlock(width, Unified::operand(both.as), Unified::operand(both.bs), length, tolerance, guards);
      }
    }
    merge(total, block);
  }
  const auto unplaced = [](const Argmax& place) { return place.index != static_cast<size_t>(place.index); };
  if (total.maxError.amount > 0 && unplaced(total.maxError)) {
    total.maxError.amount = locate(total.maxError, width, a, b, count, 0, tolerance.masks);
  }
  if (total.differing > 0 && unplaced(total.maxExcess)) {
    locate(total.maxExcess, width, a, b, count, tolerance.rtol, tolerance.masks);
  }
  return total;
}

}  // namespace tensordump::kernels
