#include "kernels/reals.h"

#include "kernels/complex.h"
#include "kernels/kernels.h"

namespace tensordump::kernels {
namespace {

void decodeParts(Operand operand, size_t count, double* parts) {
  decode(operand.dtype, {operand.values, count * elementBytes(operand.dtype)}, parts);
}

Element elementAt(Operand operand, const double* parts, size_t i) {
  return isComplex(operand.dtype) ? Element{parts[2 * i], parts[2 * i + 1]} : Element{parts[i], 0};
}

}  // namespace

RealPairs::RealPairs(Operand first, Operand second, size_t count, Masks masks) {
  constexpr double kUnbounded = std::numeric_limits<double>::infinity();
  if (isComplex(first.dtype) || isComplex(second.dtype)) {
    decodeParts(first, count, a);
    decodeParts(second, count, b);
    for (size_t i = 0; i < count; i++) {
      const Element x = elementAt(first, a, i), y = elementAt(second, b, i);
      const bool same = x.first == y.first && x.second == y.second;
      error[i] = same ? 0 : modulus(x.first - y.first, x.second - y.second);
      a[i] = modulus(x.first, x.second);
      b[i] = modulus(y.first, y.second);
      if (std::isinf(a[i]) && !same && !std::isnan(b[i])) error[i] = kUnbounded, a[i] = b[i] = 0;
    }
  } else {
    // Most blocks have nothing but small errors, which rules out masks that differ and values that are not finite.
    if (decodeReals(first, second, count, *this)) return;
    masks.unify(a, b, count);
    for (size_t i = 0; i < count; i++) error[i] = std::abs(a[i] - b[i]);
  }
  for (size_t i = 0; i < count; i++) {
    if (std::abs(a[i]) < kUnbounded && std::abs(b[i]) < kUnbounded) continue;
    error[i] = a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i])) ? 0 : kUnbounded;
    a[i] = b[i] = 0;
  }
}

}  // namespace tensordump::kernels
