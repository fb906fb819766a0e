// What the solver asks of a number type, and the answers for built-in numbers. Packs and dual numbers give
// theirs through `NumberTraits` and overloads of the same functions.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "odefuse/core/meta.hpp"
#include "odefuse/core/vec.hpp"

namespace odefuse::detail {

template <class T>
concept Arithmetic = std::is_arithmetic_v<T>;

/// One of the library's own number types.
template <class X>
concept Custom = requires { typename X::IsNumber; };

template <class X>
concept Numeric = Arithmetic<X> || Custom<X>;

template <class X>
struct NumberTraits {
  using Real = X;    ///< float or double
  using Value = X;   ///< without derivatives
  using Single = X;  ///< one lane
  template <class V>
  using Over = V;  ///< the same derivatives over the lanes of `V`
  static constexpr int lanes = 1;
  static constexpr int derivatives = 0;
};

template <class X, int N>
struct NumberTraits<Vec<X, N>> {
  using Single = Vec<typename NumberTraits<X>::Single, N>;
  static constexpr int lanes = NumberTraits<X>::lanes;
};

template <class X>
using RealOf = typename NumberTraits<X>::Real;
template <class X>
using ValueOf = typename NumberTraits<X>::Value;
template <class X>
using SingleOf = typename NumberTraits<X>::Single;
template <class X, class V>
using Over = typename NumberTraits<X>::template Over<V>;
template <class X>
using MaskOf = decltype(std::declval<X>() < std::declval<X>());
template <class X>
inline constexpr int lanes_of = NumberTraits<X>::lanes;
template <class X>
inline constexpr int derivatives_of = NumberTraits<X>::derivatives;

template <class T>
inline constexpr T epsilon = std::numeric_limits<T>::epsilon();
template <class T>
inline constexpr T root_epsilon = sizeof(T) == 4 ? T(0x1p-12) : T(0x1p-26);
template <class T>
inline constexpr T tiny = std::numeric_limits<T>::min();
template <class T>
inline constexpr T largest_finite = std::numeric_limits<T>::max();
template <class T>
inline constexpr T infinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

template <class To, class From>
ODEFUSE_DETAIL_INLINE To reinterpret(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// Part 0 of a number is its value, and part `k + 1` its derivative `k`.
template <class X>
ODEFUSE_DETAIL_INLINE constexpr auto& dual_part(X& x, [[maybe_unused]] int index) {
  if constexpr (derivatives_of<std::remove_const_t<X>> == 0) {
    return x;
  } else {
    return index == 0 ? x.value : x.grad[index - 1];
  }
}

template <class X>
ODEFUSE_DETAIL_INLINE constexpr const auto& value_of(const X& x) {
  return dual_part(x, 0);
}

/// Parts `first` to `first + Count - 1`, so that one piece of code can work on values, derivatives or both.
template <int Count>
struct DualParts {
  int first;

  template <class Body>
  ODEFUSE_DETAIL_INLINE constexpr void each(Body body) const {
    detail::each<Count>([&](int k) { body(first + k); });
  }
};

template <class X, class Body>
ODEFUSE_DETAIL_INLINE constexpr void each_dual_part(Body body) {
  each<derivatives_of<X> + 1>(body);
}

/// Whether a vector of `X` is one trajectory's plain numbers on a CPU. Loops over its components can then use
/// SIMD, but only if they have no branch, and no floating-point sum, maximum or minimum across components.
template <class X>
inline constexpr bool simd_across_components = Arithmetic<X> && !compiling_for_gpu;

/// The number of `i` below `N` for which `holds(i)`, in a form that suits such a loop over numbers `T`.
template <class T, int N, class Holds>
ODEFUSE_DETAIL_INLINE BitsOf<T> count_components(Holds holds) {
  BitsOf<T> count = 0;
  each<N>([&](int i) { count += holds(i) ? 1U : 0U; });
  return count;
}

ODEFUSE_DETAIL_INLINE constexpr unsigned lane_bits(bool mask) { return mask ? 1U : 0U; }

template <class Mask, class = typename Mask::Compared>
ODEFUSE_DETAIL_INLINE unsigned lane_bits(const Mask& mask) {
  return mask.bits();
}

// A plain truth value would otherwise turn the mask that it is joined with into one, which is a branch.
namespace masks {

template <class Mask, std::same_as<bool> Flag, class = typename Mask::Compared>
ODEFUSE_DETAIL_INLINE constexpr Mask operator&(const Mask& mask, Flag flag) {
  return flag ? mask : mask & !mask;
}

template <class Mask, std::same_as<bool> Flag, class = typename Mask::Compared>
ODEFUSE_DETAIL_INLINE constexpr Mask operator|(const Mask& mask, Flag flag) {
  return flag ? mask | !mask : mask;
}

template <class Mask, std::same_as<bool> Flag, class = typename Mask::Compared>
ODEFUSE_DETAIL_INLINE constexpr Mask operator&(Flag flag, const Mask& mask) {
  return mask & flag;
}

template <class Mask, std::same_as<bool> Flag, class = typename Mask::Compared>
ODEFUSE_DETAIL_INLINE constexpr Mask operator|(Flag flag, const Mask& mask) {
  return mask | flag;
}

}  // namespace masks

// The library's own && and || on masks. Masks live in `detail::masks`, where argument-dependent lookup does
// not see these, so in a user's function the built-in operators apply and short-circuit as they should.

template <class Mask, class = typename Mask::Compared>
ODEFUSE_DETAIL_INLINE constexpr Mask operator&&(const Mask& a, const Mask& b) {
  return a & b;
}

template <class Mask, class = typename Mask::Compared>
ODEFUSE_DETAIL_INLINE constexpr Mask operator||(const Mask& a, const Mask& b) {
  return a | b;
}

template <class Mask>
ODEFUSE_DETAIL_INLINE bool any(const Mask& mask) {
  return lane_bits(mask) != 0;
}

/// Guards work for the lanes of `mask` that a pack had better do in any case, and a plain number skip.
template <class Mask>
ODEFUSE_DETAIL_INLINE bool maybe([[maybe_unused]] const Mask& mask) {
  if constexpr (std::is_same_v<Mask, bool>) return mask;
  return true;
}

/// The mask with no lane set.
template <class V>
ODEFUSE_DETAIL_INLINE MaskOf<V> no_lanes() {
  return MaskOf<V>{};
}

ODEFUSE_DETAIL_INLINE constexpr int lowest_bit(std::uint64_t bits) {
#if defined(__GNUC__) && !defined(__CUDA_ARCH__)
  return __builtin_ctzll(bits);
#else
  int index = 0;
  while ((bits >> index & 1U) == 0) ++index;
  return index;
#endif
}

/// Calls `body(lane)` for each lane that is set.
template <class Mask, class Body>
ODEFUSE_DETAIL_INLINE void each_lane(const Mask& mask, Body body) {
  if constexpr (std::is_same_v<Mask, bool>) {
    if (mask) body(0);
  } else {
    for (unsigned bits = lane_bits(mask); bits != 0; bits &= bits - 1) body(lowest_bit(bits));
  }
}

template <class X>
ODEFUSE_DETAIL_INLINE SingleOf<X> lane_of(const X& x, [[maybe_unused]] int lane) {
  if constexpr (Arithmetic<X>) {
    return x;
  } else if constexpr (derivatives_of<X> == 0) {
    return x.get(lane);
  } else {
    SingleOf<X> single;
    each_dual_part<X>([&](int k) { dual_part(single, k) = lane_of(dual_part(x, k), lane); });
    return single;
  }
}

template <Numeric X>
ODEFUSE_DETAIL_INLINE void set_lane(X& x, [[maybe_unused]] int lane, const SingleOf<X>& single) {
  if constexpr (Arithmetic<X>) {
    x = single;
  } else if constexpr (derivatives_of<X> == 0) {
    x.set(lane, single);
  } else {
    each_dual_part<X>([&](int k) { set_lane(dual_part(x, k), lane, dual_part(single, k)); });
  }
}

/// The number with `make(lane)` in each lane.
template <class V, class Make>
ODEFUSE_DETAIL_INLINE V from_lanes(Make make) {
  if constexpr (Arithmetic<V>) {
    return static_cast<V>(make(0));
  } else {
    return V::generate(make);
  }
}

/// Like `set_lane`, but it stores the whole vector. Loading that need not wait for all earlier stores, which
/// may be to an output that is not in the cache.
template <class V>
ODEFUSE_DETAIL_INLINE void blend_lane(V& x, int lane, RealOf<V> value) {
  if constexpr (Arithmetic<V>) {
    x = value;
  } else {
    x = V::choose(V::generate([](int other) { return other; }) == V(lane), value, x);
  }
}

template <class X, int N>
ODEFUSE_DETAIL_INLINE Vec<SingleOf<X>, N> lane_of(const Vec<X, N>& x, int lane) {
  Vec<SingleOf<X>, N> single{};
  each<N>([&](int i) { single[i] = lane_of(x[i], lane); });
  return single;
}

template <class X, int N>
ODEFUSE_DETAIL_INLINE void set_lane(Vec<X, N>& x, int lane, const Vec<SingleOf<X>, N>& single) {
  each<N>([&](int i) { set_lane(x[i], lane, single[i]); });
}

template <class X, int N>
ODEFUSE_DETAIL_INLINE Vec<ValueOf<X>, N> values_of(const Vec<X, N>& x) {
  Vec<ValueOf<X>, N> values{};
  each<N>([&](int i) { values[i] = value_of(x[i]); });
  return values;
}

/// Zero if every part of `x` is finite, and NaN otherwise. Sums of these test many numbers at once.
template <class X>
ODEFUSE_DETAIL_INLINE ValueOf<X> nan_unless_finite(const X& x) {
  ValueOf<X> sum = value_of(x) * RealOf<X>(0);
  each<derivatives_of<X>>([&](int k) { sum += dual_part(x, k + 1) * RealOf<X>(0); });
  return sum;
}

/// The sum of `term(0)` to `term(count - 1)`, taken in four interleaved parts, as in one sum each addition
/// would wait for the one before it.
template <class V, class Term>
ODEFUSE_DETAIL_INLINE V interleaved_sum(int count, Term term) {
  constexpr int parts = 4;
  V sums[parts] = {};
  int i = 0;
  for (; i + parts <= count; i += parts) each<parts>([&](int k) { sums[k] += term(i + k); });
  for (; i < count; ++i) sums[0] += term(i);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

template <class X, int N>
ODEFUSE_DETAIL_INLINE ValueOf<X> nan_unless_finite(const Vec<X, N>& x) {
  if constexpr (N > small_size && !compiling_for_gpu)
    return interleaved_sum<ValueOf<X>>(N, [&](int i) { return nan_unless_finite(x[i]); });
  ValueOf<X> sum = nan_unless_finite(x[0]);
  each<N - 1>([&](int i) { sum += nan_unless_finite(x[i + 1]); });
  return sum;
}

template <class X>
ODEFUSE_DETAIL_INLINE auto all_finite(const X& x) {
  return nan_unless_finite(x) == 0;
}

/// The content of a slot that holds no result: NaN in every part.
template <class X>
ODEFUSE_DETAIL_INLINE X missing() {
  X x;
  each_dual_part<X>([&](int k) { dual_part(x, k) = RealOf<X>(not_a_number<RealOf<X>>); });
  return x;
}

}  // namespace odefuse::detail
