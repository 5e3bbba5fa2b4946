#include "kernels/byte_values.h"

#include <limits>

namespace tensordump::kernels {
namespace {

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

// Which bit patterns of a small float are not numbers.
enum class Specials { None, Ieee, AllOnesIsNaN, NegativeZeroIsNaN };

constexpr double powerOfTwo(int exponent) {
  double power = 1;
  for (; exponent > 0; exponent--) power *= 2;
  for (; exponent < 0; exponent++) power /= 2;
  return power;
}

constexpr ByteValues floats(int exponentBits, int fractionBits, int bias, Specials specials) {
  const int sign = 1 << (exponentBits + fractionBits);
  const int one = 1 << fractionBits;
  ByteValues values{};
  for (int byte = 0; byte < 256; byte++) {
    const int magnitude = byte % sign;
    const int exponent = magnitude / one;
    const int fraction = magnitude % one;
    float value = exponent == 0 ? fraction * powerOfTwo(1 - bias - fractionBits)
                                : (one + fraction) * powerOfTwo(exponent - bias - fractionBits);
    if (specials == Specials::Ieee && magnitude >= sign - one) {
      value = fraction == 0 ? std::numeric_limits<float>::infinity() : kNaN;
    }
    if (specials == Specials::AllOnesIsNaN && magnitude == sign - 1) value = kNaN;
    if (specials == Specials::NegativeZeroIsNaN && byte == sign) value = kNaN;
    values[byte] = byte & sign ? -value : value;
  }
  return values;
}

constexpr ByteValues exponentsOnly() {
  ByteValues values{};
  for (int byte = 0; byte < 255; byte++) values[byte] = powerOfTwo(byte - 127);
  values[255] = kNaN;
  return values;
}

constexpr ByteValues integers(int bits, bool isSigned) {
  const int count = 1 << bits;
  ByteValues values{};
  for (int byte = 0; byte < 256; byte++) {
    const int low = byte % count;
    values[byte] = isSigned && low >= count / 2 ? low - count : low;
  }
  return values;
}

struct Row {
  Dtype dtype;
  ByteValues values;
};

constexpr Row kRows[] = {
    {Dtype::Float8E4m3fn, floats(4, 3, 7, Specials::AllOnesIsNaN)},
    {Dtype::Float8E4m3fnuz, floats(4, 3, 8, Specials::NegativeZeroIsNaN)},
    {Dtype::Float8E5m2, floats(5, 2, 15, Specials::Ieee)},
    {Dtype::Float8E5m2fnuz, floats(5, 2, 16, Specials::NegativeZeroIsNaN)},
    {Dtype::Float8E8m0fnu, exponentsOnly()},
    {Dtype::Float4E2m1fn, floats(2, 1, 1, Specials::None)},
    {Dtype::Int2, integers(2, true)},
    {Dtype::Int4, integers(4, true)},
    {Dtype::Uint2, integers(2, false)},
    {Dtype::Uint4, integers(4, false)},
};

}  // namespace

const ByteValues& byteValues(Dtype dtype) {
  const Row* row = kRows;
  while (row->dtype != dtype) row++;
  return row->values;
}

}  // namespace tensordump::kernels
