#pragma once

namespace tensordump::kernels {

// A power of two that brings doubles up to this magnitude to where sums of their squares neither overflow nor vanish.
// It is 1 for everything that a float32 can hold.
constexpr double safeScale(double magnitude) {
  if (magnitude > 0x1p400) return 0x1p-600;
  return magnitude < 0x1p-400 && magnitude > 0 ? 0x1p700 : 1;
}

}  // namespace tensordump::kernels
