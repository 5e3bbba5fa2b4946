#include <unistd.h>

#include <cfloat>
#include <complex>
#include <cstdio>
#include <numeric>
#include <set>

#include "kernels/profile.h"
#include "kernels/sample.h"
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

constexpr kernels::Rule kRule{0, 1e-4, 1e-4, 16, 1e-3, 0, 5e-5, 2.5e-4, 0.1, 1};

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

TEST_CASE("chunks of masks, large values and tiny ones among ordinary values are measured" *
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
    CHECK(kernels::compareWith(width, operand(Dtype::Float32, a), operand(Dtype::Float32, b), 7, {0, 0}).scale(16) ==
          3);
    CHECK(kernels::compareWith(width, operand(Dtype::Float32, a), operand(Dtype::Float32, b), 3, {0, 0}).scale(16) ==
          3);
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
                              {a.size()},
                              {.atol = 0,
                               .rtol = 0,
                               .atolPerScale = 1e-3,
                               .reach = 16,
                               .leastScale = 0,
                               .grain = 0,
                               .steady = 1,
                               .noise = 1,
                               .scatter = 1,
                               .fewest = 1},
                              {Dtype::Float32, std::make_unique<parallel::FileValues>(extentsA)},
                              {Dtype::Float64, std::make_unique<parallel::FileValues>(extentsB)}};
    parallel::Outcome outcome;
    parallel::comparePairs({&pair, 1}, {}, {&outcome, 1});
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

TEST_CASE("two masks that stand for each other have no error, on every width") {
  const kernels::MaskRange ranges[] = {{-INFINITY, -3e38, 1}, {-1e9, -1e9, 0}, {-1e5, -1e5, 0}, {-10128, -9872, 0}};
  std::vector<float> a(3001), b(a.size());
  for (size_t i = 0; i < a.size(); i++) {
    a[i] = i % 3 == 0 ? 2 : i < 1500 ? -INFINITY : -10003;
    b[i] = i % 3 == 0 ? 2 : -1e9;
  }
  a[300] = 2.5;
  b[2000] = -1e5;
  forEachWidth([&](const kernels::Width& width) {
    const auto against = [&](kernels::Masks masks) {
      return kernels::compareWith(width, operand(Dtype::Float32, a), operand(Dtype::Float32, b), a.size(),
                                  {0.1, 0, masks});
    };
    const Comparison got = against(kernels::Masks(ranges));
    CHECK(got.differing == 2);
    CHECK(got.maxError.amount == 1e5 - 10003);
    CHECK(got.maxExcess.index == 2000);
    CHECK(against({}).differing == 2001);
  });
}

TEST_CASE("a sample does not depend on how the pair is cut") {
  std::vector<float> values(100'003);
  for (size_t i = 0; i < values.size(); i += 7) values[i] = 1 + i;
  const Operand all = operand(Dtype::Float32, values);
  const auto sampled = [&](size_t piece) {
    kernels::EvenSample even(Dtype::Float32, Dtype::Float32, values.size());
    kernels::SparseSample halves[2];
    for (size_t at = 0; at < values.size(); at += piece) {
      const kernels::Chunk chunk{all.from(at), all.from(at), at, std::min(piece, values.size() - at)};
      even.add(chunk);
      halves[at / piece % 2].add(chunk, {});
    }
    halves[1].merge(halves[0]);
    std::vector<std::set<uint64_t>> indexes;
    for (const auto& points : {even.points({}), halves[1].points()}) {
      indexes.emplace_back();
      for (const kernels::Point& point : points) {
        CHECK(point.b == 1 + point.index);
        indexes.back().insert(point.index);
      }
    }
    return indexes;
  };
  const auto whole = sampled(values.size());
  CHECK(whole[0].size() == doctest::Approx(kernels::kSampleSize / 7.0).epsilon(0.3));
  CHECK(whole[1].size() > kernels::kSampleSize / 3);
  CHECK(whole[1].size() <= kernels::kSampleSize);
  for (const size_t piece : {1, 195, 4096}) CHECK(sampled(piece) == whole);
}

TEST_CASE("a small slice is held to its own size on any axis, however many pieces and threads read it") {
  // Also more rows than have a slice each, and rows too long to have columns.
  const std::vector<uint64_t> shapes[] = {{7, 301, 1, 143}, {70'001, 5, 1}, {3, 70'001}};
  for (const auto& shape : shapes) {
    const uint64_t count = std::accumulate(shape.begin(), shape.end(), uint64_t{1}, std::multiplies());
    uint64_t stride = count;
    for (const uint64_t extent : shape) {
      stride /= extent;
      if (extent == 1 || extent > kernels::kMostSlices) continue;
      CAPTURE(extent);
      std::vector<float> a(count), b(count);
      for (size_t i = 0; i < count; i++) {
        const float size = i / stride % extent == extent - 1 ? 1 : 2000;
        b[i] = size * std::sin(i);
        a[i] = b[i] + size * 1e-5f * std::cos(i);
      }
      a.back() += 0.05;
      const parallel::Pair pair{count,
                                shape,
                                kRule,
                                {Dtype::Float32, std::make_unique<parallel::MemoryValues>(bytesOf(a).data())},
                                {Dtype::Float32, std::make_unique<parallel::MemoryValues>(bytesOf(b).data())}};
      parallel::Outcome outcome;
      parallel::comparePairs({&pair, 1}, {}, {&outcome, 1});
      CHECK(outcome.differing == 1);
      CHECK(outcome.worstIndex == count - 1);
      CHECK(outcome.worstA.first == a.back());
    }
  }
}

TEST_CASE("a default bound passes random bits against themselves, and gives figures for any others") {
  constexpr size_t kCount = size_t{9} * 131;
  const Bytes first = randomBytes(16 * kCount, 4), second = randomBytes(16 * kCount, 5);
  const kernels::MaskRange ranges[] = {{-INFINITY, -3e38, 1}, {-10128, -9872, 0}};
  const auto against = [&](Dtype x, Dtype y, const Bytes& b) {
    const parallel::Pair pair{kCount,
                              {9, 131},
                              kRule,
                              {x, std::make_unique<parallel::MemoryValues>(first.data())},
                              {y, std::make_unique<parallel::MemoryValues>(b.data())}};
    parallel::Outcome outcome;
    parallel::comparePairs({&pair, 1}, kernels::Masks(ranges), {&outcome, 1});
    return outcome;
  };
  forEachDtype([&](Dtype x) {
    const parallel::Outcome same = against(x, x, first);
    CHECK(same.differing + same.driftKind + same.error == 0);
    forEachDtype([&](Dtype y) {
      if (x == Dtype::Bool && y == Dtype::Bool) return;
      const parallel::Outcome other = against(x, y, second);
      CHECK(other.differing > 0);
      CHECK(other.worstIndex < kCount);
      CHECK(other.error > 0);
      CHECK(std::isfinite(other.atol));
    });
  });
}
