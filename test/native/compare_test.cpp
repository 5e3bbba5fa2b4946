#include <unistd.h>

#include <cfloat>
#include <complex>
#include <cstdio>

#include "kernels_reference.h"
#include "parallel/pairs.h"

using namespace tensordump;
using namespace reference;
using kernels::Comparison;
using kernels::Operand;

namespace {

// Needs a long double with more range and digits than a double, as x86-64 and arm64 Linux have.
constexpr bool kWideReference = LDBL_MANT_DIG >= 64;
using Exact = std::complex<long double>;

Exact exactAt(Operand operand, size_t i) {
  const std::byte* at = operand.from(i).values;
  if (operand.dtype == Dtype::Int64) return read<int64_t>(at);
  if (operand.dtype == Dtype::Uint64) return read<uint64_t>(at);
  return {part(operand.dtype, at),
          isComplex(operand.dtype) ? part(operand.dtype, at + elementBytes(operand.dtype) / 2) : 0};
}

bool near(double got, long double want, double within = 1e-14) {
  return got == want || std::abs(got - want) <= within * std::abs(want) + DBL_TRUE_MIN;
}

void checkComparison(Operand first, Operand second, size_t count, kernels::Tolerance tolerance) {
  const auto finite = [](Exact z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); };
  const auto nan = [](Exact z) { return std::isnan(z.real()) || std::isnan(z.imag()); };
  const auto size = [](Exact z) { return std::fmin(std::abs(z), static_cast<long double>(DBL_MAX)); };
  std::vector<long double> errors;
  long double maxError = 0, maxRel = 0, aa = 0, bb = 0, ab = 0, noise = 0, differing = 0;
  for (size_t i = 0; i < count; i++) {
    const Exact a = exactAt(first, i), b = exactAt(second, i);
    if (finite(a) && finite(b)) {
      errors.push_back(size(a - b));
      differing += errors.back() > tolerance.atol + tolerance.rtol * size(b);
      if (a != b) maxRel = std::max(maxRel, std::abs(a - b) / std::max(size(a), size(b)));
      aa += size(a) * size(a), bb += size(b) * size(b), ab += (a * std::conj(b)).real(), noise += std::norm(a - b);
    } else {
      errors.push_back(a == b || (nan(a) && nan(b)) ? 0 : INFINITY);
      if (errors.back() > 0) differing++, maxRel = INFINITY;
    }
    maxError = std::max(maxError, errors.back());
  }
  forEachWidth([&](const kernels::Width& width) {
    const Comparison got = kernels::compareWith(width, first, second, count, tolerance);
    CHECK(got.differing == differing);
    CHECK(near(got.maxError.amount, maxError));
    CHECK(near(got.maxError.amount, errors.at(got.maxError.index)));
    CHECK(near(got.maxRel, maxRel, 3e-7));
    if (differing > 0) CHECK(errors.at(got.maxExcess.index) > tolerance.atol);
    // Past this ratio, one side's squares vanish beside the other's.
    if (aa == 0 || bb == 0 || std::abs(std::log10(aa / bb)) > 100) return;
    // The root is of a ratio, because zig's sqrt of a 128-bit long double has only the range of a double.
    CHECK(std::abs(got.cosine() - ab / aa * std::sqrt(aa / bb)) < 2e-6);
    if (noise > bb * 1e-100L && maxError < INFINITY)
      CHECK(std::abs(got.signalToNoise() - 10 * std::log10(bb / noise)) < 1e-5);
  });
}

template <class T>
Operand operand(Dtype dtype, const std::vector<T>& values) {
  return {dtype, bytesOf(values).data()};
}

struct TemporaryFile {
  std::FILE* file = std::tmpfile();
  ~TemporaryFile() { std::fclose(file); }

  // Stores the bytes as checksummed extents, with a gap before each.
  std::vector<parallel::Extent> store(std::span<const std::byte> bytes, size_t extentBytes) {
    std::vector<parallel::Extent> extents;
    for (size_t at = 0; at < bytes.size(); at += extentBytes) {
      const auto part = bytes.subspan(at, std::min(extentBytes, bytes.size() - at));
      extents.push_back({fileno(file), at + 13 * (extents.size() + 1), part.size(), kernels::checksum(part)});
      REQUIRE(pwrite(fileno(file), part.data(), part.size(), extents.back().offset) == std::ssize(part));
    }
    return extents;
  }
};

}  // namespace

TEST_CASE("the comparison of random bits matches the reference for every two dtypes" * doctest::skip(!kWideReference)) {
  const Bytes a = randomBytes(1 + 16 * 37, 1), b = randomBytes(1 + 16 * 37, 2);
  forEachDtype([&](Dtype first) {
    forEachDtype([&](Dtype second) {
      for (const size_t count : {1, 6, 37}) checkComparison({first, &a[1]}, {second, &b[1]}, count, {0.3, 0.7});
    });
  });
}

TEST_CASE("a few changed bits among many values are measured, whatever the dtype" * doctest::skip(!kWideReference)) {
  forEachDtype([&](Dtype dtype) {
    constexpr size_t kCount = 2500;
    const Bytes a = randomBytes(kCount * elementBytes(dtype), 3);
    Bytes b = a;
    checkComparison({dtype, a.data()}, {dtype, b.data()}, kCount, {0, 0});
    for (const size_t at : {5, 1024, 1500, 2499}) b[at * elementBytes(dtype)] ^= std::byte{1};
    checkComparison({dtype, a.data()}, {dtype, b.data()}, kCount, {0, 0});
  });
}

TEST_CASE("the cosine of nearly equal floats is accurate in its distance from 1") {
  std::vector<float> a, b;
  for (int i = 0; i < 5000; i++) {
    a.insert(a.end(), {1.1f, 0x1p-13f});
    b.insert(b.end(), {1.1f, 0});
  }
  forEachWidth([&](const kernels::Width& width) {
    const auto got = kernels::compareWith(width, operand(Dtype::Float32, a), operand(Dtype::Float32, b), a.size(), {});
    CHECK(near(1 - got.cosine(), 1 - std::cos(std::atan2(0x1p-13, 1.1)), 1e-4));
  });
}

TEST_CASE("no metric overflows or vanishes at the ends of the range" * doctest::skip(!kWideReference)) {
  const std::vector floats{FLT_MAX, -FLT_MAX, FLT_MAX};
  checkComparison(operand(Dtype::Float32, floats), operand(Dtype::Float32, floats).from(1), 2, {0, 0.1});
  for (const double size : {DBL_MAX, 1e200, 1e-200, 1e-310}) {
    std::vector<double> a(3000, size), b(3000, size / 2);
    std::fill_n(a.begin(), 1100, 0);
    std::fill_n(b.begin(), 1100, 0);
    a[2999] = -size;
    checkComparison(operand(Dtype::Float64, a), operand(Dtype::Float64, b), a.size(), {0, 0.1});
  }
}

TEST_CASE("stretches of masks, large values and tiny ones among ordinary values are measured" *
          doctest::skip(!kWideReference)) {
  for (const float odd : {-INFINITY, NAN, -1e9f, -FLT_MAX, 1e5f, 1e-30f}) {
    CAPTURE(odd);
    std::vector<float> a(6001), b(a.size());
    for (size_t i = 0; i < a.size(); i++) {
      b[i] = 1 + i % 97 / 64.f;
      a[i] = b[i] + i % 13 / 1024.f;
      if (i / 1500 % 2 == 1 && (i % 3 == 0 || i > 4000)) a[i] = b[i] = odd;
    }
    checkComparison(operand(Dtype::Float32, a), operand(Dtype::Float32, b), a.size(), {0.005, 0.001});
    a[2500] = odd / 2;
    checkComparison(operand(Dtype::Float32, a), operand(Dtype::Float32, b), a.size(), {0.005, 0.001});
  }
}

TEST_CASE("masks and shared fill values are left out of the scale") {
  const std::vector<float> a{3, -1e9, -INFINITY, 1e30, -3, NAN, -10001}, b{3, -1e9, -INFINITY, 1e30, -3, NAN, -10000};
  forEachWidth([&](const kernels::Width& width) {
    CHECK(kernels::compareWith(width, operand(Dtype::Float32, a), operand(Dtype::Float32, b), 7, {0, 0}).scale() == 3);
    CHECK(kernels::compareWith(width, operand(Dtype::Float32, a), operand(Dtype::Float32, b), 3, {0, 0}).scale() == 3);
  });
}

TEST_CASE("pairs in files are counted by the scale of the whole, and their checksums verified") {
  // Quiet values, then loud ones. The error of 0.01 is large beside the first and small beside the whole.
  std::vector<float> a(400'000, 1);
  std::fill(a.begin() + 100'000, a.end(), 1200.f);
  std::vector<double> b(a.begin(), a.end());
  a[70'000] += 0.01;
  a[80'000] += 2;
  a[399'999] += 3;
  TemporaryFile fileA, fileB;
  const auto extentsA = fileA.store(bytesOf(a), 300'001), extentsB = fileB.store(bytesOf(b), 50'000);
  const auto run = [&] {
    const parallel::Pair pair{a.size(),
                              {0, 1e-3, 0},
                              {Dtype::Float32, std::make_unique<parallel::FileValues>(extentsA)},
                              {Dtype::Float64, std::make_unique<parallel::FileValues>(extentsB)}};
    parallel::Outcome outcome;
    parallel::comparePairs({&pair, 1}, {&outcome, 1});
    return outcome;
  };

  const parallel::Outcome outcome = run();
  CHECK(outcome.faultA == parallel::kSound);
  CHECK(outcome.faultB == parallel::kSound);
  CHECK(outcome.atol == 1.024);
  CHECK(outcome.differing == 2);
  CHECK(outcome.worstIndex == 399'999);
  CHECK(outcome.worstA.first == 1203);

  REQUIRE(pwrite(fileno(fileA.file), "x", 1, 700'000) == 1);
  REQUIRE(ftruncate(fileno(fileB.file), 3'000'000) == 0);
  CHECK(run().faultA == parallel::kBadChecksum);
  CHECK(run().faultB == parallel::kCutShort);
}
