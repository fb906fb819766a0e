// The usual mathematical functions, for every number type that a right-hand side is called with. Those
// types live in `detail::scalars`, where argument-dependent lookup finds these functions and no other: an
// internal function that it found could silently replace one of the user's with the same name.
// Numbers are taken by value here and in operators: device code cannot refer to a host `constexpr` constant.
#pragma once

#include <cmath>
#include <type_traits>

#include "odefuse/core/number.hpp"

/// @defgroup maths Mathematical functions
/// These are in `namespace odefuse`, and take every number type that a right-hand side is called with. They
/// throw nothing, and give NaN outside their domains. Unless noted they mean what they do in `<cmath>`.
///
/// - Of one number: `exp`, `exp2`, `expm1`, `log`, `log2`, `log10`, `log1p`, `sqrt`, `cbrt`, `sin`, `cos`,
///   `tan`, `asin`, `acos`, `atan`, `sinh`, `cosh`, `tanh`, `asinh`, `acosh`, `atanh`, `erf`, `erfc`,
///   `tgamma`, `floor`, `ceil`, `round`, `trunc`, `abs`, `fabs`.
/// - Of two: `atan2`, `fmod`, `copysign`, `min`, `max`, `fmin`, `fmax`, and `hypot`, which also takes three.
/// - `pow(base, exponent)`, which multiplies if the exponent has an integer type.
/// - `fma(a, b, c)` is a b + c, rounded once or twice as the compiler chooses.
/// - `clamp(x, low, high)` is min(max(x, low), high).
/// - `isnan`, `isinf` and `isfinite` give a condition, as a comparison does.
/// - `select(condition, a, b)` is `condition ? a : b` without a branch. Both `a` and `b` are evaluated.
///
/// `exp` and `tanh` are computed for all SIMD lanes at once. With glibc on x86-64, libmvec does so for the
/// other transcendental ones, and elsewhere those go lane by lane.

namespace odefuse {
namespace detail {

/// The compiler's first message about `double x = y[0]`, `std::exp(y[0])` or `std::max(y[0], 0.0)` names the
/// number's type and nothing else of the library's, so the name of that type's namespace is the cure.
namespace write_auto_not_double_and_of_exp_of_max_not_std {}
namespace scalars = write_auto_not_double_and_of_exp_of_max_not_std;

template <class X>
using Floating = std::conditional_t<std::is_integral_v<X>, double, X>;

template <class A, class B>
using Common = decltype(std::declval<A>() + std::declval<B>());

/// A custom number type computes `Function` through its static member `apply`.
template <class Function, class X, class... Rest>
ODEFUSE_DETAIL_INLINE constexpr X compute(const X& x, const Rest&... rest) {
  if constexpr (Arithmetic<X>) {
    return Function::scalar(x, rest...);
  } else {
    return X::apply(Function{}, x, rest...);
  }
}

#define ODEFUSE_DETAIL_TAG(name)                    \
  struct name##_tag {                               \
    template <class T, class... Rest>               \
    ODEFUSE_HD static T scalar(T x, Rest... rest) { \
      return std::name(x, rest...);                 \
    }                                               \
  };

#define ODEFUSE_DETAIL_PUBLISH(name)                                  \
  using detail::name;                                                 \
  namespace detail::write_auto_not_double_and_of_exp_of_max_not_std { \
  using detail::name;                                                 \
  }

#define ODEFUSE_DETAIL_UNARY(name)                        \
  namespace detail {                                      \
  ODEFUSE_DETAIL_TAG(name)                                \
  template <Numeric X>                                    \
  ODEFUSE_DETAIL_INLINE constexpr Floating<X> name(X x) { \
    return compute<name##_tag, Floating<X>>(x);           \
  }                                                       \
  }                                                       \
  ODEFUSE_DETAIL_PUBLISH(name)

#define ODEFUSE_DETAIL_BINARY(name)                                       \
  namespace detail {                                                      \
  ODEFUSE_DETAIL_TAG(name)                                                \
  template <Numeric A, Numeric B>                                         \
  ODEFUSE_DETAIL_INLINE constexpr Floating<Common<A, B>> name(A a, B b) { \
    using Result = Floating<Common<A, B>>;                                \
    return compute<name##_tag>(Result(a), Result(b));                     \
  }                                                                       \
  }                                                                       \
  ODEFUSE_DETAIL_PUBLISH(name)

ODEFUSE_DETAIL_TAG(pow)

}  // namespace detail

ODEFUSE_DETAIL_UNARY(exp)
ODEFUSE_DETAIL_UNARY(exp2)
ODEFUSE_DETAIL_UNARY(expm1)
ODEFUSE_DETAIL_UNARY(log)
ODEFUSE_DETAIL_UNARY(log2)
ODEFUSE_DETAIL_UNARY(log10)
ODEFUSE_DETAIL_UNARY(log1p)
ODEFUSE_DETAIL_UNARY(sqrt)
ODEFUSE_DETAIL_UNARY(cbrt)
ODEFUSE_DETAIL_UNARY(sin)
ODEFUSE_DETAIL_UNARY(cos)
ODEFUSE_DETAIL_UNARY(tan)
ODEFUSE_DETAIL_UNARY(asin)
ODEFUSE_DETAIL_UNARY(acos)
ODEFUSE_DETAIL_UNARY(atan)
ODEFUSE_DETAIL_UNARY(sinh)
ODEFUSE_DETAIL_UNARY(cosh)
ODEFUSE_DETAIL_UNARY(tanh)
ODEFUSE_DETAIL_UNARY(asinh)
ODEFUSE_DETAIL_UNARY(acosh)
ODEFUSE_DETAIL_UNARY(atanh)
ODEFUSE_DETAIL_UNARY(erf)
ODEFUSE_DETAIL_UNARY(erfc)
ODEFUSE_DETAIL_UNARY(tgamma)
ODEFUSE_DETAIL_UNARY(floor)
ODEFUSE_DETAIL_UNARY(ceil)
ODEFUSE_DETAIL_UNARY(round)
ODEFUSE_DETAIL_UNARY(trunc)
ODEFUSE_DETAIL_UNARY(fabs)
ODEFUSE_DETAIL_BINARY(atan2)
ODEFUSE_DETAIL_BINARY(hypot)
ODEFUSE_DETAIL_BINARY(fmod)
ODEFUSE_DETAIL_BINARY(copysign)

#undef ODEFUSE_DETAIL_TAG
#undef ODEFUSE_DETAIL_UNARY
#undef ODEFUSE_DETAIL_BINARY

namespace detail {

/// `condition ? a : b` without a branch. Both `a` and `b` are evaluated.
template <class Condition, Numeric A, Numeric B>
ODEFUSE_DETAIL_INLINE constexpr auto select(const Condition& condition, A a, B b) {
  if constexpr (Arithmetic<Condition>) {
    // Two integers give a number like any other, as they do under a mask.
    using Result = Floating<Common<A, B>>;
    return condition ? Result(a) : Result(b);
  } else {
    using Result = Common<typename Condition::Compared, Common<A, B>>;
    return Result::choose(condition, Result(a), Result(b));
  }
}

template <Numeric A, Numeric B>
ODEFUSE_DETAIL_INLINE constexpr Common<A, B> min(A a, B b) {
  if constexpr (Arithmetic<Common<A, B>>) {
    return Common<A, B>(b) < Common<A, B>(a) ? b : a;
  } else if constexpr (requires { Common<A, B>::smaller(a, b); }) {
    return Common<A, B>::smaller(a, b);
  } else {
    return select(b < a, b, a);
  }
}

template <Numeric A, Numeric B>
ODEFUSE_DETAIL_INLINE constexpr Common<A, B> max(A a, B b) {
  if constexpr (Arithmetic<Common<A, B>>) {
    return Common<A, B>(a) < Common<A, B>(b) ? b : a;
  } else if constexpr (requires { Common<A, B>::larger(a, b); }) {
    return Common<A, B>::larger(a, b);
  } else {
    return select(a < b, b, a);
  }
}

template <Numeric X, Numeric Low, Numeric High>
ODEFUSE_DETAIL_INLINE constexpr auto clamp(X x, Low low, High high) {
  return detail::min(detail::max(x, low), high);
}

template <Numeric X>
ODEFUSE_DETAIL_INLINE constexpr X abs(X x) {
  if constexpr (std::is_integral_v<X>) {
    return detail::max(x, X(-x));
  } else {
    return fabs(x);
  }
}

template <Numeric X>
ODEFUSE_DETAIL_INLINE constexpr auto isfinite(X x) {
  return abs(x) < float(infinity<float>);
}

template <Numeric X>
ODEFUSE_DETAIL_INLINE constexpr auto isinf(X x) {
  return abs(x) == float(infinity<float>);
}

template <Numeric X>
ODEFUSE_DETAIL_INLINE constexpr auto isnan(X x) {
  return !(abs(x) >= 0);
}

template <Numeric A, Numeric B>
ODEFUSE_DETAIL_INLINE constexpr auto fmin(A a, B b) {
  return select(isnan(a), b, detail::min(a, b));
}

template <Numeric A, Numeric B>
ODEFUSE_DETAIL_INLINE constexpr auto fmax(A a, B b) {
  return select(isnan(a), b, detail::max(a, b));
}

template <Numeric A, Numeric B, Numeric C>
ODEFUSE_DETAIL_INLINE constexpr auto hypot(A a, B b, C c) {
  return detail::hypot(detail::hypot(a, b), c);
}

/// Rounds once or twice, as the compiler chooses.
template <Numeric A, Numeric B, Numeric C>
ODEFUSE_DETAIL_INLINE constexpr auto fma(A a, B b, C c) {
  return a * b + c;
}

/// An integer exponent multiplies, which is several times faster than the general function.
template <Numeric A, Numeric B>
ODEFUSE_DETAIL_INLINE constexpr Floating<Common<A, B>> pow(A base, B exponent) {
  using Result = Floating<Common<A, B>>;
  if constexpr (std::is_integral_v<B>) {
    const auto power = static_cast<long long>(exponent);
    Result product = 1;
    Result square = base;
    for (long long rest = abs(power); rest != 0; rest /= 2) {
      if (rest % 2 != 0) product = product * square;
      square = square * square;
    }
    return power < 0 ? 1 / product : product;
  } else {
    return compute<pow_tag>(Result(base), Result(exponent));
  }
}

/// Sets `target` to `source` in the lanes of `mask`.
template <class Mask, class X, class Source>
ODEFUSE_DETAIL_INLINE void assign_where(const Mask& mask, X& target, Source source) {
  target = select(mask, X(source), target);
}

template <class Mask, class X, int N>
ODEFUSE_DETAIL_INLINE void assign_where(const Mask& mask, Vec<X, N>& target, const Vec<X, N>& source) {
  each<N>([&](int i) { assign_where(mask, target[i], source[i]); });
}

template <class Mask, class V>
ODEFUSE_DETAIL_INLINE void count_where(const Mask& mask, V& counter, int amount = 1) {
  assign_where(mask, counter, counter + RealOf<V>(amount));
}

}  // namespace detail

ODEFUSE_DETAIL_PUBLISH(abs)
ODEFUSE_DETAIL_PUBLISH(clamp)
ODEFUSE_DETAIL_PUBLISH(fma)
ODEFUSE_DETAIL_PUBLISH(fmax)
ODEFUSE_DETAIL_PUBLISH(fmin)
ODEFUSE_DETAIL_PUBLISH(hypot)
ODEFUSE_DETAIL_PUBLISH(isfinite)
ODEFUSE_DETAIL_PUBLISH(isinf)
ODEFUSE_DETAIL_PUBLISH(isnan)
ODEFUSE_DETAIL_PUBLISH(max)
ODEFUSE_DETAIL_PUBLISH(min)
ODEFUSE_DETAIL_PUBLISH(pow)
ODEFUSE_DETAIL_PUBLISH(select)

#undef ODEFUSE_DETAIL_PUBLISH

}  // namespace odefuse
