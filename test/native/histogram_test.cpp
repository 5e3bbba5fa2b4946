#include <algorithm>
#include <limits>

#include "kernels_reference.h"

using namespace tensordump;

TEST_CASE_TEMPLATE("every finite value is counted in its bin, even right beside an edge", T, float, double) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  for (const size_t bins : {1, 2, 5, 6, 16, 64}) {
    // Few of these edges are floats.
    std::vector<double> edges;
    for (size_t i = 0; i <= bins; i++) edges.push_back(-1 + 3.0 * i / bins);
    std::vector<T> choices{-1, 2, -0.0, NAN, kInfinity, -kInfinity};
    for (size_t i = 1; i < bins; i++) {
      const T nearest = edges[i];
      choices.insert(choices.end(), {std::nextafter(nearest, -kInfinity), nearest, std::nextafter(nearest, kInfinity)});
    }
    for (const size_t count : {0, 1, 7, 8, 2049, 9001}) {
      CAPTURE(bins);
      CAPTURE(count);
      std::mt19937 random(count);
      std::vector<T> values(count);
      std::vector<double> want(bins, 10);
      for (T& value : values) {
        value = choices[random() % choices.size()];
        if (std::isfinite(value)) want[std::upper_bound(edges.begin(), edges.end() - 1, value) - edges.begin() - 1]++;
      }
      reference::forEachWidth([&](const kernels::Width& width) {
        std::vector<double> got(bins, 10);
        kernels::countInBinsWith(width, values, {edges, got});
        CHECK((got == want));
      });
    }
  }
}
