// The exponential of a vector, which rate laws and tables of logarithms call more than all other functions.
// A call of libmvec's makes the caller spill every vector register, and several calls hardly overlap. This
// one is inlined, and serves the platforms without libmvec too. The hyperbolic tangent is made from it.
//
// It reduces the argument as in Cody and Waite 1980, Software Manual for the Elementary Functions:
//   exp(x) = 2^n (1 + r + r^2 q(r)),  n = round(x / ln 2),  r = x - n ln 2.
// The polynomial q interpolates (exp(r) - 1 - r) / r^2 at the Chebyshev nodes of |r| <= 1.0001 ln(2) / 2.
#pragma once

#include "odefuse/scalar/isa.hpp"

#if ODEFUSE_DETAIL_VECTOR_BYTES > 0

namespace odefuse::detail {

/// exp(x) is 0 below `least` and infinite above `most`. `ln2_high` is so short that n times it is exact.
template <class T>
struct ExpConstants;

template <>
struct ExpConstants<double> {
  static constexpr double least = -746;
  static constexpr double most = 710;
  static constexpr double ln2_high = 0x1.62e42feep-1;
  static constexpr double ln2_low = 0x1.a39ef35793c76p-33;
  static constexpr int terms = 10;
  static constexpr double q[terms] = {0.5000000000000001,     0.16666666666666669,    0.04166666666662413,
                                      0.008333333333330062,   0.0013888888917213717,  0.00019841269863053618,
                                      2.4801521295954376e-05, 2.7557268459997064e-06, 2.7620088445409746e-07,
                                      2.510038549551032e-08};
};

template <>
struct ExpConstants<float> {
  static constexpr float least = -104;
  static constexpr float most = 89;
  static constexpr float ln2_high = 0x1.62e4p-1F;
  static constexpr float ln2_low = 1.42860682e-06F;
  static constexpr int terms = 5;
  static constexpr float q[terms] = {0.5F, 0.166665770F, 0.0416665546F, 0.00836317905F, 0.00139261836F};
};

/// exp(x) = 2^n (1 + `excess`), for an x from `least` to `most`, or NaN.
template <class T>
struct ReducedExp {
  using Native = Isa<T, vector_bytes>;
  using Vector = typename Native::Vector;
  using Bits = typename Native::Bits;
  static constexpr int digits = sizeof(T) == 4 ? 23 : 52;
  static constexpr int bias = sizeof(T) == 4 ? 127 : 1023;

  Vector n;
  Bits biased;  ///< with n + 2 bias in its last bits
  Vector excess;

  ODEFUSE_DETAIL_INLINE explicit ReducedExp(Vector x) {
    using Constants = ExpConstants<T>;
    constexpr auto& q = Constants::q;
    // Adding this rounds to an integer.
    constexpr T shifter = T(BitsOf<T>{3} << (digits - 1)) + 2 * bias;
    const Vector shifted = x * T(1.4426950408889634) + shifter;
    biased = reinterpret<Bits>(shifted);
    n = shifted - shifter;
    const Vector r = (x - n * Constants::ln2_high) - n * Constants::ln2_low;

    // Estrin's scheme
    const Vector r2 = r * r;
    const Vector r4 = r2 * r2;
    Vector high = Native::broadcast(q[4]);
    if constexpr (Constants::terms == 10)
      high = (high + r * q[5]) + r2 * (q[6] + r * q[7]) + r4 * (q[8] + r * q[9]);
    excess = r + r2 * ((q[0] + r * q[1]) + r2 * (q[2] + r * q[3]) + r4 * high);
  }

  /// 2^m, from bits that end in m + bias.
  ODEFUSE_DETAIL_INLINE static Vector power(Bits exponent) {
    return reinterpret<Vector>(Bits(exponent << digits));
  }
};

/// Within 2 units in the last place.
template <class T, class Vector = typename Isa<T, vector_bytes>::Vector>
ODEFUSE_DETAIL_INLINE Vector vector_exp(Vector x) {
  using Native = Isa<T, vector_bytes>;
  using Constants = ExpConstants<T>;
  const ReducedExp<T> e(Native::smaller(Native::larger(x, Native::broadcast(Constants::least)),
                                        Native::broadcast(Constants::most)));  // NaN stays
  const Vector mantissa = T(1) + e.excess;
  if constexpr (requires { Native::scale(mantissa, e.n); }) {
    return Native::scale(mantissa, e.n);
  } else {
    // 2^n itself may be out of range, and its two halves are not.
    const typename Native::Bits half = e.biased >> 1;
    return mantissa * e.power(half) * e.power(e.biased - half);
  }
}

/// tanh |x| = E / (E + 2) with E = exp(2 |x|) - 1, within 3 units in the last place. In double precision that
/// is up to 3 times as fast as libmvec's. It is not inlined, as a neural network has it hundreds of times.
template <class T, class Vector = typename Isa<T, vector_bytes>::Vector>
ODEFUSE_DETAIL_HOST_NOINLINE ODEFUSE_DETAIL_CONST Vector vector_tanh(Vector x) noexcept {
  using Native = Isa<T, vector_bytes>;
  using Bits = typename Native::Bits;
  constexpr T rounds_to_one = 20;
  const Bits sign = reinterpret<Bits>(x) & reinterpret<BitsOf<T>>(-T(0));
  const Vector size = Native::smaller(reinterpret<Vector>(Bits(reinterpret<Bits>(x) ^ sign)),
                                      Native::broadcast(rounds_to_one));
  const ReducedExp<T> e(size + size);
  const Vector power = e.power(e.biased - e.bias);
  const Vector less_one = power * e.excess + (power - T(1));
  return reinterpret<Vector>(Bits(reinterpret<Bits>(less_one / (less_one + T(2))) | sign));
}

inline auto vector_function(exp_tag /*function*/, Isa<double, vector_bytes>::Vector x) {
  return vector_exp<double>(x);
}

inline auto vector_function(exp_tag /*function*/, Isa<float, vector_bytes>::Vector x) {
  return vector_exp<float>(x);
}

inline auto vector_function(tanh_tag /*function*/, Isa<double, vector_bytes>::Vector x) {
  return vector_tanh<double>(x);
}

inline auto vector_function(tanh_tag /*function*/, Isa<float, vector_bytes>::Vector x) {
  return vector_tanh<float>(x);
}

}  // namespace odefuse::detail

#endif
