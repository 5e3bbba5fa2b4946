#pragma once

#include <cstddef>
#include <cstdint>

namespace tensordump {

// The numbers are stored in dumps: append, never reorder.
// A dtype narrower than a byte takes one byte an element, with the value in its low bits.
enum class Dtype : uint8_t {
  Bool,
  Int2,
  Int4,
  Int8,
  Int16,
  Int32,
  Int64,
  Uint2,
  Uint4,
  Uint8,
  Uint16,
  Uint32,
  Uint64,
  Float16,
  Bfloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
  Float8E4m3fn,
  Float8E4m3fnuz,
  Float8E5m2,
  Float8E5m2fnuz,
  Float8E8m0fnu,
  Float4E2m1fn,
};

inline constexpr size_t kDtypeCount = 25;
inline constexpr size_t kMaxNdim = 64;

constexpr size_t elementBytes(Dtype dtype) {
  using enum Dtype;
  switch (dtype) {
    case Int16:
    case Uint16:
    case Float16:
    case Bfloat16:
      return 2;
    case Int32:
    case Uint32:
    case Float32:
      return 4;
    case Int64:
    case Uint64:
    case Float64:
    case Complex64:
      return 8;
    case Complex128:
      return 16;
    default:
      return 1;
  }
}

}  // namespace tensordump
