// Cheap approximations for step-size control, where one percent is close enough.
#pragma once

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

/// Splits a positive number into an exponent and a mantissa in [1, 2). `X` is `T` or a vector of it, and
/// `Bits` the unsigned type of the same shape.
template <class T, class Bits, class X>
ODEFUSE_DETAIL_INLINE X rough_log2_bits(const X& x) {
  constexpr int digits = sizeof(T) == 4 ? 23 : 52;
  constexpr BitsOf<T> bias = sizeof(T) == 4 ? 127 : 1023;
  const auto bits = reinterpret<Bits>(x);
  // The exponent field is dropped into the mantissa of 2^digits, which needs no integer conversion.
  const X exponent = reinterpret<X>(Bits((bits >> digits) | ((bias + digits) << digits))) -
                     T((BitsOf<T>{1} << digits) + bias);
  const X fraction = reinterpret<X>(Bits((bits & ((BitsOf<T>{1} << digits) - 1)) | (bias << digits))) - T(1);
  return exponent + fraction * (T(1.3466) - T(0.3466) * fraction);
}

/// log2(x) within 0.01. Zero, infinity and NaN give large finite numbers.
template <class V>
ODEFUSE_DETAIL_INLINE V rough_log2(const V& x) {
  if constexpr (Arithmetic<V>) {
    return rough_log2_bits<V, BitsOf<V>>(x);
  } else {
    return x.rough_log2();
  }
}

/// 2^x for x in [-4, 4]: within 1% near zero, and increasing throughout.
template <class V>
ODEFUSE_DETAIL_INLINE V rough_exp2(const V& x) {
  using T = RealOf<V>;
  const V root = T(1) + x * (T(0.173287) + x * T(0.015014));
  const V square = root * root;
  return square * square;
}

template <class V>
ODEFUSE_DETAIL_INLINE V rough_reciprocal(const V& x) {
  if constexpr (Arithmetic<V>) {
    return 1 / x;
  } else {
    return x.rough_reciprocal();
  }
}

}  // namespace odefuse::detail
