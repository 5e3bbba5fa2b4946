#include <algorithm>
#include <numeric>

#include "kernels_reference.h"

using namespace tensordump;
using reference::Bytes;
using Sizes = std::vector<int64_t>;

namespace {

// Gathers in pieces of up to `piece` elements, from a source that has no byte to spare on either side.
void checkGather(size_t bytes, const Sizes& shape, const Sizes& strides, size_t piece) {
  int64_t size = 1, lowest = 0, highest = 0;
  for (size_t i = 0; i < shape.size(); i++) {
    size *= shape[i];
    (strides[i] < 0 ? lowest : highest) += strides[i] * (shape[i] - 1);
  }
  const Bytes source = reference::randomBytes((highest - lowest + 1) * bytes, size);
  const kernels::StridedView view{source.data() - lowest * bytes, bytes, shape, strides};

  Bytes want, got;
  for (int64_t flat = 0; flat < size; flat++) {
    int64_t at = -lowest;
    for (int64_t axis = shape.size() - 1, rest = flat; axis >= 0; rest /= shape[axis--]) {
      at += rest % shape[axis] * strides[axis];
    }
    want.insert(want.end(), source.begin() + at * bytes, source.begin() + (at + 1) * bytes);
  }
  for (int64_t first = 0; first < size; first += piece) {
    Bytes out(std::min<size_t>(piece, size - first) * bytes);
    kernels::gather(view, first, out);
    got.insert(got.end(), out.begin(), out.end());
  }
  CHECK((got == want));
}

}  // namespace

TEST_CASE("gather transposes matrices of every element size, whole and in pieces") {
  for (const size_t bytes : {1, 2, 4, 8, 16}) {
    for (const Sizes& shape : {Sizes{300, 131}, {64, 64}, {3, 1000}, {1000, 3}, {17, 530}}) {
      for (const size_t piece : {1'000'000, 10'007, 100}) checkGather(bytes, shape, {1, shape[0]}, piece);
    }
  }
}

TEST_CASE("gather transposes matrices that are larger than the cache") {
  for (const size_t bytes : {1, 4, 16}) {
    for (const Sizes& shape : {Sizes{1024, 531}, {601, 900}}) {
      for (const size_t piece : {1'000'000, 2500}) checkGather(bytes, shape, {1, shape[0]}, piece);
    }
  }
}

TEST_CASE("gather interleaves a few channels, takes them apart, and takes only some") {
  for (const size_t bytes : {1, 2, 4, 8, 16}) {
    for (int64_t channels = 2; channels <= 9; channels++) {
      for (const int64_t pixels : {5, 32, 33, 64, 203}) {
        for (const size_t piece : {1'000'000, 301}) {
          checkGather(bytes, {2, pixels, channels}, {channels * pixels, 1, pixels}, piece);
          checkGather(bytes, {pixels, channels}, {1, -pixels}, piece);
          for (const int64_t taken : {channels, channels - 1, int64_t{1}}) {
            checkGather(bytes, {taken, pixels}, {1, channels}, piece);
          }
        }
      }
    }
  }
}

TEST_CASE("gather takes a scalar, and a view of the most axes") {
  checkGather(4, {}, {}, 1);
  Sizes shape(kMaxNdim, 1), strides(kMaxNdim, 5);
  shape[0] = shape[40] = shape[63] = 3;
  checkGather(2, shape, strides, 4);
}

TEST_CASE("gather follows permuted, sliced, reversed and broadcast axes") {
  std::mt19937 random(3);
  for (int round = 0; round < 600; round++) {
    CAPTURE(round);
    const size_t ndim = 1 + random() % 4;
    Sizes shape(ndim), strides(ndim), order(ndim);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
    int64_t stride = 1;
    for (const int64_t axis : order) {
      constexpr int64_t kSteps[] = {1, 1, 1, 1, 1, -1, 2, 0};
      const int64_t step = kSteps[random() % 8];
      shape[axis] = 1 + random() % (ndim < 4 ? 24 : 9);
      strides[axis] = stride * step;
      stride *= shape[axis] * std::max<int64_t>(step, 1) + (random() % 8 == 0);
    }
    checkGather(size_t{1} << random() % 5, shape, strides, 1 + random() % (round % 2 ? 50 : 5000));
  }
}
