#pragma once

#include <cstdint>

namespace tensordump {

// The statistics of a run of elements, as a dump stores them. Every field is a double, so that JavaScript reads the
// struct as a Float64Array; counts are exact up to 2^53.
//
// A complex element is NaN if either part is, otherwise infinite (counted in posInf) if either part is, and is
// otherwise measured by its magnitude.
struct Stats {
  double count = 0;
  double nan = 0;
  double posInf = 0;
  double negInf = 0;
  double zeros = 0;
  double firstNaN = -1;  // flat index, or -1
  double firstInf = -1;  // flat index of the first infinity of either sign, or -1
  // Over the finite elements, and 0 if there are none. std is the population's, like NumPy's default.
  double min = 0;
  double max = 0;
  double mean = 0;
  double std = 0;
};

static_assert(sizeof(Stats) == 88);

}  // namespace tensordump
