// The fixed-size vector of states and parameters, and the initial value problem made of two of them.
#pragma once

#include <array>
#include <cassert>
#include <cstddef>
#include <type_traits>

#include "odefuse/core/config.hpp"

namespace odefuse {
namespace detail {

/// The size of another library's fixed-size vector. Adapters specialise it.
template <class Other>
inline constexpr int foreign_size = -1;

template <class T, std::size_t N>
inline constexpr int foreign_size<std::array<T, N>> = static_cast<int>(N);

namespace bases {  // of its own, so that argument-dependent lookup finds nothing through it

/// In host code nvcc drops a `{}` for a member whose default constructor is trivial. `Ivp{0, 1, {}, {k}}`
/// would then start from k.
template <class T, int N>
struct KeepsEmptyBraces {
#if defined(__NVCC__) && !defined(__CUDA_ARCH__)
  ODEFUSE_HD constexpr KeepsEmptyBraces() noexcept {}
#endif
};

}  // namespace bases
}  // namespace detail

/// `N` numbers: a state, its derivative, or parameters. It works on a GPU, and with structured bindings.
template <class T, int N>
class Vec : detail::bases::KeepsEmptyBraces<T, N> {
 public:
  using value_type = T;  ///< the number type

  /// `{}` gives zeros.
  Vec() noexcept = default;

  /// From exactly `N` values.
  template <class... Values>
    requires(sizeof...(Values) > 0 && (std::is_convertible_v<const Values&, T> && ...) &&
             ((detail::foreign_size<Values> < 0) && ...))
  ODEFUSE_HD constexpr Vec(Values... values) : items_{} {
    static_assert(sizeof...(Values) == N, "odefuse: a Vec<T, N> takes exactly N values, or none for zeros");
    int i = 0;
    ((items_[i++] = static_cast<T>(values)), ...);
  }

  /// From a `std::array` or, with `<odefuse/interop/eigen.hpp>`, a fixed-size Eigen vector of `N` values.
  template <class Other>
    requires(detail::foreign_size<Other> >= 0)
  ODEFUSE_HD constexpr Vec(const Other& other) : items_{} {
    static_assert(detail::foreign_size<Other> == N,
                  "odefuse: a Vec<T, N> takes a vector of exactly N values");
    for (int i = 0; i < N; ++i) items_[i] = static_cast<T>(other[i]);
  }

  /// Element `i`, counted from 0. Only a build without optimisation checks the index, by `assert`.
  template <class Index>
  ODEFUSE_HD constexpr T& operator[](Index i) {
    return items_[checked(static_cast<std::ptrdiff_t>(i))];
  }
  /// The same, to read.
  template <class Index>
  ODEFUSE_HD constexpr const T& operator[](Index i) const {
    return items_[checked(static_cast<std::ptrdiff_t>(i))];
  }

  /// For structured bindings.
  template <std::size_t I>
  ODEFUSE_HD constexpr T& get() {
    return items_[I];
  }
  /// The same, to read.
  template <std::size_t I>
  ODEFUSE_HD constexpr const T& get() const {
    return items_[I];
  }

  ODEFUSE_HD static constexpr int size() { return N; }              ///< `N`
  ODEFUSE_HD constexpr T* data() { return items_; }                 ///< the first element
  ODEFUSE_HD constexpr const T* data() const { return items_; }     ///< the same, to read
  ODEFUSE_HD constexpr T* begin() { return items_; }                ///< the first element
  ODEFUSE_HD constexpr const T* begin() const { return items_; }    ///< the same, to read
  ODEFUSE_HD constexpr T* end() { return items_ + N; }              ///< one past the last
  ODEFUSE_HD constexpr const T* end() const { return items_ + N; }  ///< the same, to read

  /// Whether all elements are equal.
  ODEFUSE_HD friend constexpr bool operator==(const Vec& a, const Vec& b) {
    for (int i = 0; i < N; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  // Optimised builds skip the check even without NDEBUG: it would sit in every inner loop.
  ODEFUSE_HD static constexpr std::ptrdiff_t checked(std::ptrdiff_t i) {
    if constexpr (requires { T::index_outside(); }) {
      if (i < 0 || i >= N) T::index_outside();
    }
#if !defined(__OPTIMIZE__) && !defined(__CUDA_ARCH__)
    assert(i >= 0 && i < N && "odefuse: index outside the Vec; check the sizes in Ivp<T, N, P>");
#endif
    return i;
  }

  T items_[N > 0 ? N : 1];
};

/// `Vec{1.0, 2.0}` is a `Vec<double, 2>`.
template <class First, class... Rest>
ODEFUSE_DETAIL_GUIDE Vec(const First&, const Rest&...)
    -> Vec<std::common_type_t<First, Rest...>, 1 + sizeof...(Rest)>;

/// The number type of a `Vec`. `Number<decltype(dy)>` can hold any value in a right-hand side.
template <class Vector>
using Number = typename std::remove_cvref_t<Vector>::value_type;

/// The initial value problem of one trajectory, with `N` states and `P` parameters. `T` is `float`, `double`
/// or a `Dual` of one. A span or state that is not finite gives the status `invalid_input`.
template <class T, int N, int P = 0>
struct Ivp {
  T t0{};          ///< the start
  T t1{};          ///< the end; it may be before `t0`, or infinite with an event that stops
  Vec<T, N> y0{};  ///< the state at `t0`
  Vec<T, P> p{};   ///< the parameters
};

namespace detail {

template <class>
inline constexpr bool is_vec = false;
template <class T, int N>
inline constexpr bool is_vec<Vec<T, N>> = true;

template <class>
struct IvpShape {};

template <class T, int N, int P>
struct IvpShape<Ivp<T, N, P>> {
  using Scalar = T;
  static constexpr int states = N;
  static constexpr int parameters = P;
};

template <class I>
concept IsIvp = requires { typename IvpShape<I>::Scalar; };

}  // namespace detail
}  // namespace odefuse

/// @cond
template <class T, int N>
struct std::tuple_size<odefuse::Vec<T, N>> : std::integral_constant<std::size_t, N> {};

template <std::size_t I, class T, int N>
struct std::tuple_element<I, odefuse::Vec<T, N>> {
  using type = T;
};
/// @endcond
