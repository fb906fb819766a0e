// Dual numbers: forward-mode derivatives for the user, and Jacobians for the stiff methods.
#pragma once

#include <type_traits>

#include "odefuse/scalar/derivative_rules.hpp"

namespace odefuse {
namespace detail {

inline constexpr int unrolled_derivatives = 12;

/// Free of the types, so that a mistake gives one message however many types the functor is called with.
template <bool Fits>
ODEFUSE_HD constexpr bool require_fit() {
  static_assert(Fits,
                "odefuse: t, y and p may differ in type, and a variable that is declared auto keeps its "
                "first; declare it as of::Number<decltype(dy)>");
  return Fits;
}

/// False, after a message, if `x *= y` would have to drop the derivatives of `y`.
template <class X, class Y>
ODEFUSE_HD constexpr bool holds() {
  return require_fit<!Custom<Y> || std::is_convertible_v<const Y&, X>>();
}

/// Whether the compiler has found `x` to be zero. One lane tells: seeds are the same in all, and no operation
/// on dual numbers treats any lane apart.
template <class X>
ODEFUSE_DETAIL_INLINE constexpr bool is_known_zero([[maybe_unused]] const X& x) {
#if defined(__GNUC__) && !defined(__CUDA_ARCH__)
  const auto first = lane_of(x, 0);
  return __builtin_constant_p(first) && first == 0;
#else
  return false;
#endif
}

namespace write_auto_not_double_and_of_exp_of_max_not_std {

/// The role of derivatives that start as constants, nearly all 0. A compiler must keep 0 x and x + 0, as x
/// may be infinite or -0, so these dual numbers leave them out themselves.
struct ConstantSeeds {};

/// The derivatives of a pack. GCC makes a `memcpy` of an array's own copy, which keeps them out of registers.
template <class X, int K>
struct Gradient {
  X items[K];

  Gradient() = default;
  ODEFUSE_DETAIL_INLINE constexpr Gradient(const Gradient& other) { *this = other; }
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
  ODEFUSE_DETAIL_INLINE constexpr Gradient& operator=(const Gradient& other) {
    each<K, unrolled_derivatives>([&](int k) { items[k] = other.items[k]; });
    return *this;
  }

  ODEFUSE_DETAIL_INLINE constexpr X& operator[](int k) { return items[k]; }
  ODEFUSE_DETAIL_INLINE constexpr const X& operator[](int k) const { return items[k]; }
};

}  // namespace write_auto_not_double_and_of_exp_of_max_not_std
}  // namespace detail

/// A value with `K` derivatives. As the number type of an `Ivp` it gives the derivatives of a solve in
/// forward mode.
///
/// It has the arithmetic operators, their compound forms, the comparisons of its value, and all of @ref
/// maths. Leave `Role` alone: it keeps the library's own derivatives apart from yours.
template <class T, int K, class Role = void>
struct Dual {
  static_assert(K > 0, "odefuse: a Dual<T, K> needs at least one derivative");
  using IsNumber = void;

  T value;  ///< the number itself
  /// `grad[k]` is the derivative by variable `k`.
  std::conditional_t<(detail::lanes_of<T> > 1), detail::scalars::Gradient<T, K>, Vec<T, K>> grad;

  /// Not initialised.
  Dual() = default;

  /// A constant.
  template <class U>
    requires std::is_convertible_v<const U&, T>
  ODEFUSE_DETAIL_INLINE constexpr Dual(U constant) : value(static_cast<T>(constant)) {
    detail::each<K, unrolled>([&](int k) { grad[k] = T(0); });
  }

  /// From a value and its derivatives.
  ODEFUSE_DETAIL_INLINE constexpr Dual(const T& x, const Vec<T, K>& derivatives) : value(x) {
    detail::each<K, unrolled>([&](int k) { grad[k] = derivatives[k]; });
  }

  /// The independent variable number `k`, with the value `x`.
  ODEFUSE_HD static constexpr Dual variable(T x, int k) {
    Dual result = x;
    result.grad[k] = 1;
    return result;
  }

  /// The value, cut to an integer.
  template <class Integer>
    requires std::is_integral_v<Integer>
  ODEFUSE_HD explicit constexpr operator Integer() const {
    return static_cast<Integer>(value);
  }

  /// @cond
  ODEFUSE_DETAIL_INLINE constexpr Dual operator+() const { return *this; }
  ODEFUSE_DETAIL_INLINE constexpr Dual operator-() const {
    return make(-value, [&](int k) { return -grad[k]; });
  }
  ODEFUSE_DETAIL_INLINE friend constexpr Dual operator+(const Dual& a, const Dual& b) {
    return make(a.value + b.value, [&](int k) {
      if constexpr (folds) {
        if (a.lacks(k)) return b.grad[k];
        if (b.lacks(k)) return a.grad[k];
      }
      return a.grad[k] + b.grad[k];
    });
  }
  ODEFUSE_DETAIL_INLINE friend constexpr Dual operator-(const Dual& a, const Dual& b) {
    return make(a.value - b.value, [&](int k) {
      if constexpr (folds) {
        if (b.lacks(k)) return a.grad[k];
        if (a.lacks(k)) return -b.grad[k];
      }
      return a.grad[k] - b.grad[k];
    });
  }
  ODEFUSE_DETAIL_INLINE friend constexpr Dual operator*(const Dual& a, const Dual& b) {
    return make(a.value * b.value, [&](int k) {
      if constexpr (folds) {
        if (a.lacks(k)) return b.lacks(k) ? T(0) : a.value * b.grad[k];
        if (b.lacks(k)) return a.grad[k] * b.value;
      }
      return a.grad[k] * b.value + a.value * b.grad[k];
    });
  }
  ODEFUSE_DETAIL_INLINE friend constexpr Dual operator/(const Dual& a, const Dual& b) {
    const T inverse = 1 / b.value;
    const T ratio = a.value / b.value;
    return make(ratio, [&](int k) {
      if constexpr (folds) {
        if (b.lacks(k)) return a.lacks(k) ? T(0) : a.grad[k] * inverse;
      }
      return (a.grad[k] - ratio * b.grad[k]) * inverse;
    });
  }

  // With a constant on one side, which has no derivatives to multiply.
#define ODEFUSE_DETAIL_MIXED(op, Left, Right, dual, result, derivative)      \
  template <class U>                                                         \
    requires std::is_convertible_v<const U&, T>                              \
  ODEFUSE_DETAIL_INLINE friend constexpr Dual operator op(Left a, Right b) { \
    return make_from(dual, result, [&](int k) { return derivative; });       \
  }
  ODEFUSE_DETAIL_MIXED(+, const Dual&, U, a, a.value + constant(b), a.grad[k])
  ODEFUSE_DETAIL_MIXED(+, U, const Dual&, b, constant(a) + b.value, b.grad[k])
  ODEFUSE_DETAIL_MIXED(-, const Dual&, U, a, a.value - constant(b), a.grad[k])
  ODEFUSE_DETAIL_MIXED(-, U, const Dual&, b, constant(a) - b.value, -b.grad[k])
  ODEFUSE_DETAIL_MIXED(*, const Dual&, U, a, constant(b) * a.value, constant(b) * a.grad[k])
  ODEFUSE_DETAIL_MIXED(*, U, const Dual&, b, constant(a) * b.value, constant(a) * b.grad[k])
  ODEFUSE_DETAIL_MIXED(/, const Dual&, U, a, a.value / constant(b), a.grad[k] * (1 / constant(b)))
#undef ODEFUSE_DETAIL_MIXED

#define ODEFUSE_DETAIL_COMPOUND(op)                                                        \
  template <class U>                                                                       \
  ODEFUSE_DETAIL_INLINE constexpr Dual& operator op##=(U other) {                          \
    if constexpr (detail::holds<Dual, U>()) *this = *this op other;                        \
    return *this;                                                                          \
  }                                                                                        \
  template <detail::Numeric U>                                                             \
    requires(detail::derivatives_of<U> == 0)                                               \
  ODEFUSE_DETAIL_INLINE friend constexpr U& operator op##=(U & x, const Dual& /*other*/) { \
    detail::holds<U, Dual>();                                                              \
    return x;                                                                              \
  }
  ODEFUSE_DETAIL_COMPOUND(+)
  ODEFUSE_DETAIL_COMPOUND(-)
  ODEFUSE_DETAIL_COMPOUND(*)
  ODEFUSE_DETAIL_COMPOUND(/)
#undef ODEFUSE_DETAIL_COMPOUND

#define ODEFUSE_DETAIL_COMPARISON(op)                                                                    \
  ODEFUSE_DETAIL_INLINE friend constexpr detail::MaskOf<T> operator op(const Dual & a, const Dual & b) { \
    return a.value op b.value;                                                                           \
  }
  ODEFUSE_DETAIL_COMPARISON(<)
  ODEFUSE_DETAIL_COMPARISON(<=)
  ODEFUSE_DETAIL_COMPARISON(>)
  ODEFUSE_DETAIL_COMPARISON(>=)
  ODEFUSE_DETAIL_COMPARISON(==)
  ODEFUSE_DETAIL_COMPARISON(!=)
#undef ODEFUSE_DETAIL_COMPARISON

  // The hooks behind `select` and the mathematical functions; not for direct use.

  template <class Mask>
  ODEFUSE_DETAIL_INLINE static Dual choose(const Mask& m, const Dual& a, const Dual& b) {
    return make(select(m, a.value, b.value), [&](int k) { return select(m, a.grad[k], b.grad[k]); });
  }

  template <class Function>
  ODEFUSE_DETAIL_INLINE static Dual apply(Function function, const Dual& x) {
    const T result = value_of_function(function, x.value);
    const T factor = slope(function, x.value, result);
    return make(result, [&](int k) { return chain(factor, x.grad[k]); });
  }

  template <class Function>
  ODEFUSE_DETAIL_INLINE static Dual apply(Function function, const Dual& a, const Dual& b) {
    const T result = detail::compute<Function>(a.value, b.value);
    const Vec<T, 2> factors = slopes(function, a.value, b.value, result);
    return make(result, [&](int k) { return chain(factors[0], a.grad[k]) + chain(factors[1], b.grad[k]); });
  }
  /// @endcond

 private:
  static constexpr int unrolled = detail::unrolled_derivatives;
  static constexpr bool folds = std::is_same_v<Role, detail::scalars::ConstantSeeds>;

  /// Inlining what a pack can also call makes a long function on dual numbers very slow to compile.
  template <class Function>
  ODEFUSE_DETAIL_INLINE static T value_of_function(Function function, const T& x) {
    if constexpr (requires { T::call(function, x); }) {
      return T::call(function, x);
    } else {
      return detail::compute<Function>(x);
    }
  }

  template <class Derivative>
  ODEFUSE_DETAIL_INLINE static constexpr Dual make(const T& x, Derivative derivative) {
    Dual result;
    result.value = x;
    detail::each<K, unrolled>([&](int k) { result.grad[k] = derivative(k); });
    return result;
  }

  ODEFUSE_DETAIL_INLINE constexpr bool lacks(int k) const { return detail::is_known_zero(grad[k]); }

  /// For a function of `source` alone.
  template <class Derivative>
  ODEFUSE_DETAIL_INLINE static constexpr Dual make_from([[maybe_unused]] const Dual& source, const T& x,
                                                        Derivative derivative) {
    if constexpr (folds) {
      return make(x, [&](int k) { return source.lacks(k) ? T(0) : T(derivative(k)); });
    } else {
      return make(x, derivative);
    }
  }

  template <class U>
  ODEFUSE_DETAIL_INLINE static constexpr auto constant(const U& x) {
    if constexpr (detail::Custom<U>) {
      return x;
    } else if constexpr (detail::Arithmetic<U>) {
      return static_cast<detail::RealOf<T>>(x);
    } else {
      return static_cast<T>(x);
    }
  }

  // What does not vary has no derivative, even where the slope is infinite: sqrt(x) at a constant x = 0.
  ODEFUSE_DETAIL_INLINE static T chain(const T& factor, const T& inner) {
    if constexpr (detail::derivatives_of<T> == 0) {
      return select(inner == 0, inner, factor * inner);
    } else {
      T product = factor * inner;
      detail::each_dual_part<T>([&](int k) {
        using detail::operator&&;
        const auto constant = inner == 0 && detail::dual_part(inner, k) == 0;
        detail::assign_where(constant, detail::dual_part(product, k), 0);
      });
      return product;
    }
  }
};

namespace detail {

namespace write_auto_not_double_and_of_exp_of_max_not_std {
struct OwnDerivative {};
struct AlongTwins {};
}  // namespace write_auto_not_double_and_of_exp_of_max_not_std

/// The dual number with which the library differentiates a user's function.
template <class X, int K>
using Tangent = Dual<X, K, scalars::OwnDerivative>;

/// The number of a gradient's forward pass, if its probe moves the entries of tables too. Their derivative is
/// the part `entry_part`.
template <class X>
using ProbeByEntries = Dual<X, 2, scalars::AlongTwins>;
inline constexpr int entry_part = 2;

template <class X>
inline constexpr bool moves_entries = false;
template <class X>
inline constexpr bool moves_entries<ProbeByEntries<X>> = true;

template <class X, int K, class Role>
struct NumberTraits<Dual<X, K, Role>> {
  using Real = RealOf<X>;
  using Value = X;
  using Single = Dual<SingleOf<X>, K, Role>;
  template <class V>
  using Over = Dual<V, K, Role>;
  static constexpr int lanes = lanes_of<X>;
  static constexpr int derivatives = K;
};

}  // namespace detail
}  // namespace odefuse
