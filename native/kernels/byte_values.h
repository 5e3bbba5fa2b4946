#pragma once

#include <array>

#include "format/dtype.h"

namespace tensordump::kernels {

using ByteValues = std::array<float, 256>;

// What each byte means in a float of 8 bits or fewer, or in an integer of fewer than 8. Unused high bits are ignored.
const ByteValues& byteValues(Dtype dtype);

}  // namespace tensordump::kernels
