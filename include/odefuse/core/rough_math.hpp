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

// A GPU has one instruction for each of the functions below, or for their `float` forms.
#if defined(__CUDA_ARCH__)
#define ODEFUSE_DETAIL_ON_GPU(Type, constraint, instruction)              \
  if constexpr (std::is_same_v<V, Type>) {                                \
    V result;                                                             \
    asm(instruction " %0, %1;" : "=" constraint(result) : constraint(x)); \
    return result;                                                        \
  }
#else
#define ODEFUSE_DETAIL_ON_GPU(Type, constraint, instruction)
#endif

/// log2(x) within 0.01. Zero and infinity give large numbers, which may be infinite, and NaN gives anything.
template <class V>
ODEFUSE_DETAIL_INLINE V rough_log2(const V& x) {
  ODEFUSE_DETAIL_ON_GPU(float, "f", "lg2.approx.ftz.f32")
  if constexpr (Arithmetic<V>) {
    return rough_log2_bits<V, BitsOf<V>>(x);
  } else {
    return x.rough_log2();
  }
}

/// 2^x for x in [-4, 4]: within 1% near zero, and increasing throughout.
template <class V>
ODEFUSE_DETAIL_INLINE V rough_exp2(const V& x) {
  ODEFUSE_DETAIL_ON_GPU(float, "f", "ex2.approx.ftz.f32")
  using T = RealOf<V>;
  const V root = T(1) + x * (T(0.173287) + x * T(0.015014));
  const V square = root * root;
  return square * square;
}

template <class V>
ODEFUSE_DETAIL_INLINE V rough_reciprocal(const V& x) {
  ODEFUSE_DETAIL_ON_GPU(float, "f", "rcp.approx.ftz.f32")
  ODEFUSE_DETAIL_ON_GPU(double, "d", "rcp.approx.ftz.f64")
  if constexpr (Arithmetic<V>) {
    return 1 / x;
  } else {
    return x.rough_reciprocal();
  }
}

template <class V>
ODEFUSE_DETAIL_INLINE V rough_sqrt(const V& x) {
  ODEFUSE_DETAIL_ON_GPU(float, "f", "sqrt.approx.ftz.f32")
  return sqrt(x);
}

#undef ODEFUSE_DETAIL_ON_GPU

/// a / b, where neither b nor its inverse is subnormal.
template <class V>
ODEFUSE_DETAIL_INLINE V rough_quotient(const V& a, const V& b) {
  return compiling_for_gpu ? a * rough_reciprocal(b) : a / b;
}

/// `min` and `max`, except that they may give `b` if `a` is NaN.
template <class A, class B>
ODEFUSE_DETAIL_INLINE Common<A, B> rough_min(const A& a, const B& b) {
  if constexpr (compiling_for_gpu && Arithmetic<Common<A, B>>) return std::fmin(a, b);
  return min(a, b);
}

template <class A, class B>
ODEFUSE_DETAIL_INLINE Common<A, B> rough_max(const A& a, const B& b) {
  if constexpr (compiling_for_gpu && Arithmetic<Common<A, B>>) return std::fmax(a, b);
  return max(a, b);
}

}  // namespace odefuse::detail
