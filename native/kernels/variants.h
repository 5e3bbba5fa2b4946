#pragma once

#include "kernels/kernels.h"

// The builds of each kernel. kernels.h calls the best one that the processor runs, and the tests call them all.
namespace tensordump::kernels {

// The kernels of wide/, compiled for one width of vector.
struct Width {
  const char* name;
  decltype(kernels::statistics)* statistics;
  decltype(kernels::decode)* decode;
};

namespace baseline {
extern const Width kWidth;
}
namespace avx2 {
extern const Width kWidth;
}

// The widths that this processor runs, widest last.
std::span<const Width* const> supportedWidths();

uint32_t checksumByTable(std::span<const std::byte> bytes, uint32_t seed);

}  // namespace tensordump::kernels
