#include <algorithm>
#include <cfloat>

#include "kernels_reference.h"

using namespace tensordump;
using namespace reference;
using kernels::Width;

namespace {

std::vector<double> measures(Dtype dtype, std::span<const std::byte> bytes) {
  std::vector<double> all = parts(dtype, bytes);
  if (!isComplex(dtype)) return all;
  std::vector<double> moduli;
  for (size_t i = 0; i < all.size(); i += 2) {
    const double real = all[i], imaginary = all[i + 1];
    if (std::isnan(real) || std::isnan(imaginary)) {
      moduli.push_back(NAN);
    } else {
      moduli.push_back(std::isinf(real) || std::isinf(imaginary) ? INFINITY
                                                                 : std::fmin(hypot(real, imaginary), DBL_MAX));
    }
  }
  return moduli;
}

// Two passes, on values scaled to about 1.
Stats expectedStats(Dtype dtype, std::span<const std::byte> bytes) {
  Stats stats;
  std::vector<double> finite;
  for (const double value : measures(dtype, bytes)) {
    if (std::isnan(value) && stats.nan++ == 0) stats.firstNaN = stats.count;
    if (std::isinf(value) && stats.firstInf < 0) stats.firstInf = stats.count;
    stats.posInf += value == INFINITY;
    stats.negInf += value == -INFINITY;
    stats.zeros += value == 0;
    stats.count++;
    if (std::isfinite(value)) finite.push_back(value);
  }
  if (finite.empty()) return stats;
  stats.min = *std::min_element(finite.begin(), finite.end());
  stats.max = *std::max_element(finite.begin(), finite.end());
  int exponent;
  std::frexp(std::max(-stats.min, stats.max), &exponent);
  long double mean = 0, squares = 0;
  for (const double value : finite) mean += std::ldexp(value, -exponent);
  mean /= finite.size();
  for (const double value : finite)
    squares += (std::ldexp(value, -exponent) - mean) * (std::ldexp(value, -exponent) - mean);
  stats.mean = std::ldexp(mean, exponent);
  stats.std = std::ldexp(std::sqrt(squares / finite.size()), exponent);
  return stats;
}

void checkStats(const Stats& got, const Stats& want) {
  CHECK(got.count == want.count);
  CHECK(got.nan == want.nan);
  CHECK(got.posInf == want.posInf);
  CHECK(got.negInf == want.negInf);
  CHECK(got.zeros == want.zeros);
  CHECK(got.firstNaN == want.firstNaN);
  CHECK(got.firstInf == want.firstInf);
  CHECK(std::abs(got.min - want.min) <= 4e-16 * std::abs(want.min));
  CHECK(std::abs(got.max - want.max) <= 4e-16 * std::abs(want.max));
  CHECK(std::abs(got.mean - want.mean) <= 1e-13 * std::max(-want.min, want.max) + 2 * DBL_TRUE_MIN);
  CHECK(std::abs(got.std - want.std) <= 1e-9 * want.std + 2 * DBL_TRUE_MIN);
}

// Whole at each width, and merged from uneven pieces.
void checkAllWays(Dtype dtype, std::span<const std::byte> bytes) {
  const Stats want = expectedStats(dtype, bytes);
  forEachWidth([&](const Width& width) { checkStats(width.statistics(dtype, bytes), want); });
  Stats merged;
  for (size_t at = 0, elements = 0; at < bytes.size(); elements = elements * 3 + 1) {
    const auto piece = bytes.subspan(at, std::min(elements * elementBytes(dtype), bytes.size() - at));
    kernels::merge(merged, kernels::statistics(dtype, piece));
    at += piece.size();
  }
  checkStats(merged, want);
}

template <class T>
std::vector<T> normal(size_t count, double mean, double spread) {
  std::mt19937 random(7);
  std::normal_distribution<double> distribution;
  std::vector<T> values(count);
  for (T& value : values) value = mean + spread * distribution(random);
  return values;
}

}  // namespace

TEST_CASE("decode gives the value of every bit pattern of 16 bits or fewer, and of random wider ones") {
  Bytes bytes = randomBytes(1 + 16 * 301, 1);
  for (unsigned pattern = 0; pattern < 65536; pattern++) {
    bytes.insert(bytes.end(), {static_cast<std::byte>(pattern), static_cast<std::byte>(pattern >> 8)});
  }
  const auto unaligned = std::span<const std::byte>(bytes).subspan(1);
  forEachDtype([&](Dtype dtype) {
    const auto values = unaligned.subspan(elementBytes(dtype));
    const std::vector<double> want = parts(dtype, values);
    forEachWidth([&](const Width& width) {
      std::vector<double> got(want.size());
      width.decode(dtype, values, got.data());
      CHECK(std::equal(got.begin(), got.end(), want.begin(), [](double a, double b) {
        return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
      }));
    });
  });
}

TEST_CASE("statistics of random bits match the reference for every dtype and length, unaligned") {
  forEachDtype([](Dtype dtype) {
    for (const size_t count : {0, 1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 33, 64, 100, 1023, 1025, 2048, 2049, 4097, 9001}) {
      CAPTURE(count);
      Bytes bytes = randomBytes(1 + count * elementBytes(dtype), count);
      if (count % 2) std::fill_n(bytes.begin() + 1, count / 3 * elementBytes(dtype), std::byte{0});
      checkAllWays(dtype, std::span(bytes).subspan(1));
    }
  });
}

TEST_CASE("statistics of a constant have no spread, whatever the dtype") {
  forEachDtype([](Dtype dtype) {
    for (const int byte : {0x00, 0x3b, 0x7f, 0x80, 0xff}) {
      const Bytes bytes(9001 * elementBytes(dtype), static_cast<std::byte>(byte));
      forEachWidth([&](const Width& width) {
        const Stats stats = width.statistics(dtype, bytes);
        CHECK(stats.std == 0);
        CHECK(stats.mean == stats.min);
        CHECK(stats.max == stats.min);
        CHECK(stats.zeros == expectedStats(dtype, bytes).zeros);
      });
    }
  });
}

TEST_CASE("long runs of the extremes of small integers overflow no sum") {
  for (const Dtype dtype : {Dtype::Int8, Dtype::Uint8, Dtype::Int16, Dtype::Uint16}) {
    for (const uint16_t pattern : {0x0000, 0x7fff, 0x8000, 0x8080, 0xffff}) {
      std::vector<uint16_t> values(70'001, pattern);
      values[60'000] = ~pattern;
      checkAllWays(dtype, bytesOf(values));
    }
  }
}

TEST_CASE("statistics of a strided view are those of its elements in row-major order") {
  using Sizes = std::vector<int64_t>;
  const Sizes shape{7, 30, 11};
  Bytes scratch(100 * sizeof(float)), gathered(7 * 30 * 11 * sizeof(float));
  for (const Sizes& strides : {Sizes{1, 7, 210}, {11, 77, 1}, {2, 14, 420}, {660, 22, 2}, {1, 0, 7}, {-1, 7, -210}}) {
    for (const std::vector<float>& specials : {std::vector<float>{}, {NAN}, {INFINITY}, {NAN, -INFINITY}}) {
      auto values = normal<float>(8000, 0, 1);
      for (size_t i = 0; !specials.empty() && i < values.size(); i += 61) values[i] = specials[i % specials.size()];
      const kernels::StridedView view{bytesOf(values).data() + 2500 * sizeof(float), sizeof(float), shape, strides};
      kernels::gather(view, 0, gathered);
      checkStats(kernels::statistics(Dtype::Float32, view, scratch), expectedStats(Dtype::Float32, gathered));
    }
  }
}

TEST_CASE("a small spread far from zero stays accurate") {
  checkAllWays(Dtype::Float32, bytesOf(normal<float>(1'000'000, 1e6, 1)));
  checkAllWays(Dtype::Float32, bytesOf(normal<float>(20'000, 120, 1)));
  checkAllWays(Dtype::Float64, bytesOf(normal<double>(20'000, -1e6, 1)));
  checkAllWays(Dtype::Int32, bytesOf(normal<int32_t>(20'000, 2e9, 1000)));
}

TEST_CASE("statistics neither overflow nor vanish at the ends of the range") {
  for (const double spread : {5e37, 1e-37, 1e-43})
    checkAllWays(Dtype::Float32, bytesOf(normal<float>(5000, 0, spread)));
  for (const double spread : {3e307, 1e160, 1e-160, 1e-300, 1e-320}) {
    CAPTURE(spread);
    checkAllWays(Dtype::Float64, bytesOf(normal<double>(5000, 0, spread)));
  }
  checkAllWays(Dtype::Float32, bytesOf(std::vector{FLT_MAX, -FLT_MAX, FLT_MAX}));
  checkAllWays(Dtype::Float64, bytesOf(std::vector{DBL_MAX, -DBL_MAX, DBL_MAX, -DBL_MAX}));
  checkAllWays(Dtype::Complex128,
               bytesOf(std::vector<double>{DBL_MAX, DBL_MAX, 1e-310, 0, INFINITY, NAN, 1, -INFINITY}));
}

TEST_CASE("a lone NaN or infinity is found wherever it lies") {
  for (const float special : {NAN, INFINITY, -INFINITY}) {
    for (const size_t at : {0, 1, 8, 2047, 2048, 3000, 5000, 5002}) {
      auto values = normal<float>(5003, 0, 1);
      values[at] = special;
      checkAllWays(Dtype::Float32, bytesOf(values));
      checkAllWays(Dtype::Float64, bytesOf(std::vector<double>(values.begin(), values.end())));
    }
  }
}

TEST_CASE("statistics are of the finite values among long runs of NaN and infinity") {
  for (const float special : {NAN, -INFINITY}) {
    std::vector<float> values(10'001, special);
    checkAllWays(Dtype::Float32, bytesOf(values));
    values[4500] = 0;
    values[4501] = 3;
    values[10'000] = INFINITY;
    checkAllWays(Dtype::Float32, bytesOf(values));
  }
}
