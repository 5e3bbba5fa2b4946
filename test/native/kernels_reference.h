#pragma once

#include <doctest/doctest.h>

#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "kernels/complex.h"
#include "kernels/variants.h"

// Plain scalar definitions for the kernels to agree with.
namespace reference {

using tensordump::Dtype;
using Bytes = std::vector<std::byte>;

template <class T>
T read(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
std::span<const std::byte> bytesOf(const std::vector<T>& values) {
  return std::as_bytes(std::span(values));
}

inline Bytes randomBytes(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  Bytes bytes(count);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

inline double smallFloat(unsigned bits, int exponentBits, int fractionBits, int bias, bool ieee = false) {
  const double sign = bits >> (exponentBits + fractionBits) & 1 ? -1 : 1;
  const int exponent = bits >> fractionBits & ((1 << exponentBits) - 1);
  const double fraction = std::ldexp(bits & ((1 << fractionBits) - 1), -fractionBits);
  if (ieee && exponent == (1 << exponentBits) - 1) return fraction == 0 ? sign * INFINITY : NAN;
  return sign * (exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias));
}

using tensordump::kernels::isComplex;

// A real element, or one part of a complex one.
inline double part(Dtype dtype, const std::byte* at) {
  using enum Dtype;
  const int byte = read<uint8_t>(at);
  // clang-format off
  switch (dtype) {
    case Bool: return byte != 0;
    case Int2: return (byte & 1) - (byte & 2);
    case Int4: return (byte & 7) - (byte & 8);
    case Int8: return read<int8_t>(at);
    case Int16: return read<int16_t>(at);
    case Int32: return read<int32_t>(at);
    case Int64: return read<int64_t>(at);
    case Uint2: return byte & 3;
    case Uint4: return byte & 15;
    case Uint8: return byte;
    case Uint16: return read<uint16_t>(at);
    case Uint32: return read<uint32_t>(at);
    case Uint64: return read<uint64_t>(at);
    case Float16: return smallFloat(read<uint16_t>(at), 5, 10, 15, true);
    case Bfloat16: return smallFloat(read<uint16_t>(at), 8, 7, 127, true);
    case Float32: case Complex64: return read<float>(at);
    case Float64: case Complex128: return read<double>(at);
    case Float8E4m3fn: return (byte & 127) == 127 ? NAN : smallFloat(byte, 4, 3, 7);
    case Float8E4m3fnuz: return byte == 128 ? NAN : smallFloat(byte, 4, 3, 8);
    case Float8E5m2: return smallFloat(byte, 5, 2, 15, true);
    case Float8E5m2fnuz: return byte == 128 ? NAN : smallFloat(byte, 5, 2, 16);
    case Float8E8m0fnu: return byte == 255 ? NAN : std::ldexp(1, byte - 127);
    case Float4E2m1fn: return smallFloat(byte, 2, 1, 1);
  }
  // clang-format on
  return NAN;
}

inline std::vector<double> parts(Dtype dtype, std::span<const std::byte> values) {
  std::vector<double> all;
  const size_t step = elementBytes(dtype) / (isComplex(dtype) ? 2 : 1);
  for (size_t at = 0; at < values.size(); at += step) all.push_back(part(dtype, &values[at]));
  return all;
}

template <class Test>
void forEachWidth(Test test) {
  for (const auto* width : tensordump::kernels::supportedWidths()) {
    INFO("width ", std::string(width->name));
    test(*width);
  }
}

template <class Test>
void forEachDtype(Test test) {
  for (size_t code = 0; code < tensordump::kDtypeCount; code++) {
    INFO("dtype ", code);
    test(static_cast<Dtype>(code));
  }
}

}  // namespace reference
