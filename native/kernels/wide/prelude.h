#pragma once

// All that the headers in this folder use from outside it. They include nothing else themselves: an inline function
// that was first seen under a width's target could be the copy that the linker keeps for every processor.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "kernels/byte_values.h"
#include "kernels/complex.h"
#include "kernels/range.h"
#include "kernels/variants.h"
#include "kernels/vector.h"
