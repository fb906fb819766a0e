// The derivatives of the mathematical functions, from the argument `x` and the function's value `v`.
#pragma once

#include <numbers>

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

/// By reflection, recurrence and the asymptotic series (Abramowitz and Stegun 6.3.5, 6.3.7 and 6.3.18).
template <class X, class T = RealOf<X>>
ODEFUSE_DETAIL_INLINE X digamma(const X& x) {
  constexpr T pi = std::numbers::pi_v<T>;
  X z = select(x < 0, 1 - x, x);
  X sum = select(x < 0, -pi / tan(pi * x), X(0));
  for (int n = 0; n < 20; ++n, z += 1) sum -= 1 / z;
  const X w = 1 / (z * z);
  return sum + log(z) - T(0.5) / z -
         w * (T(1.0 / 12) - w * (T(1.0 / 120) - w * (T(1.0 / 252) - w * T(1.0 / 240))));
}

#define ODEFUSE_DETAIL_SLOPE(name, expression)                                        \
  template <class X, class T = RealOf<X>>                                             \
  ODEFUSE_DETAIL_INLINE X slope(name##_tag /*function*/, [[maybe_unused]] const X& x, \
                                [[maybe_unused]] const X& v) {                        \
    return expression;                                                                \
  }

ODEFUSE_DETAIL_SLOPE(exp, v)
ODEFUSE_DETAIL_SLOPE(exp2, T(std::numbers::ln2) * v)
ODEFUSE_DETAIL_SLOPE(expm1, exp(x))
ODEFUSE_DETAIL_SLOPE(log, 1 / x)
ODEFUSE_DETAIL_SLOPE(log2, T(std::numbers::log2e) / x)
ODEFUSE_DETAIL_SLOPE(log10, T(std::numbers::log10e) / x)
ODEFUSE_DETAIL_SLOPE(log1p, 1 / (1 + x))
ODEFUSE_DETAIL_SLOPE(sqrt, T(0.5) / v)
ODEFUSE_DETAIL_SLOPE(cbrt, 1 / (3 * v * v))
ODEFUSE_DETAIL_SLOPE(sin, cos(x))
ODEFUSE_DETAIL_SLOPE(cos, -sin(x))
ODEFUSE_DETAIL_SLOPE(tan, 1 + v * v)
ODEFUSE_DETAIL_SLOPE(asin, 1 / sqrt((1 - x) * (1 + x)))
ODEFUSE_DETAIL_SLOPE(acos, -1 / sqrt((1 - x) * (1 + x)))
ODEFUSE_DETAIL_SLOPE(atan, 1 / (1 + x * x))
ODEFUSE_DETAIL_SLOPE(sinh, cosh(x))
ODEFUSE_DETAIL_SLOPE(cosh, sinh(x))
ODEFUSE_DETAIL_SLOPE(tanh, (1 - v) * (1 + v))
ODEFUSE_DETAIL_SLOPE(asinh, 1 / sqrt(x * x + 1))
ODEFUSE_DETAIL_SLOPE(acosh, 1 / sqrt((x - 1) * (x + 1)))
ODEFUSE_DETAIL_SLOPE(atanh, 1 / ((1 - x) * (1 + x)))
ODEFUSE_DETAIL_SLOPE(erf, T(2 * std::numbers::inv_sqrtpi) * exp(-x * x))
ODEFUSE_DETAIL_SLOPE(erfc, T(-2 * std::numbers::inv_sqrtpi) * exp(-x * x))
ODEFUSE_DETAIL_SLOPE(tgamma, digamma(x) * v)
ODEFUSE_DETAIL_SLOPE(floor, X(0))
ODEFUSE_DETAIL_SLOPE(ceil, X(0))
ODEFUSE_DETAIL_SLOPE(round, X(0))
ODEFUSE_DETAIL_SLOPE(trunc, X(0))
ODEFUSE_DETAIL_SLOPE(fabs, select(x < 0, X(-1), X(1)))

#undef ODEFUSE_DETAIL_SLOPE

// Functions of two arguments give both partial derivatives.

template <class X>
ODEFUSE_DETAIL_INLINE Vec<X, 2> slopes(pow_tag /*function*/, const X& a, const X& b, const X& v) {
  return {select(b == 0, X(0), b * pow(a, b - 1)), select(a == 0, X(0), v * log(a))};
}

template <class X>
ODEFUSE_DETAIL_INLINE Vec<X, 2> slopes(atan2_tag /*function*/, const X& a, const X& b, const X& /*v*/) {
  const X scale = 1 / (a * a + b * b);
  return {b * scale, -a * scale};
}

template <class X>
ODEFUSE_DETAIL_INLINE Vec<X, 2> slopes(hypot_tag /*function*/, const X& a, const X& b, const X& v) {
  return {select(v == 0, X(0), a / v), select(v == 0, X(0), b / v)};  // The mean of its one-sided slopes.
}

template <class X>
ODEFUSE_DETAIL_INLINE Vec<X, 2> slopes(fmod_tag /*function*/, const X& a, const X& b, const X& v) {
  return {X(1), round((v - a) / b)};
}

template <class X>
ODEFUSE_DETAIL_INLINE Vec<X, 2> slopes(copysign_tag /*function*/, const X& a, const X& /*b*/, const X& v) {
  return {select(a == v, X(1), X(-1)), X(0)};
}

}  // namespace odefuse::detail
