// A number that holds no value, only the set of states it depends on. The compiler calls a right-hand side
// with these to find the sparsity of its Jacobian. What they cannot follow is not constexpr, and is never
// run.
#pragma once

#include <bit>
#include <cstdint>

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

template <int N>
struct IndexSet {
  static constexpr int words = (N + 63) / 64;
  std::uint64_t word[words] = {};

  ODEFUSE_HD constexpr bool has(int i) const { return (word[i / 64] >> (i % 64) & 1U) != 0; }
  ODEFUSE_HD constexpr void add(int i) { word[i / 64] |= std::uint64_t{1} << (i % 64); }
  ODEFUSE_HD constexpr void remove(int i) { word[i / 64] &= ~(std::uint64_t{1} << (i % 64)); }

  ODEFUSE_HD constexpr void add(const IndexSet& other) {
    for (int w = 0; w < words; ++w) word[w] |= other.word[w];
  }

  template <class Body>
  constexpr void for_each(Body body) const {
    for (int w = 0; w < words; ++w) {
      for (std::uint64_t bits = word[w]; bits != 0; bits &= bits - 1) body(64 * w + lowest_bit(bits));
    }
  }

  constexpr int count() const {
    int total = 0;
    for (const std::uint64_t bits : word) total += std::popcount(bits);
    return total;
  }

  /// `i` is less than `N`.
  constexpr int count_below(int i) const {
    int total = std::popcount(word[i / 64] & ((std::uint64_t{1} << (i % 64)) - 1));
    for (int w = 0; w < words - 1; ++w) total += w < i / 64 ? std::popcount(word[w]) : 0;
    return total;
  }
};

namespace write_auto_not_double_and_of_exp_of_max_not_std {
template <int N>
struct Tracer;
}  // namespace write_auto_not_double_and_of_exp_of_max_not_std
using scalars::Tracer;

namespace masks {

template <int N>
struct TracerMask {
  using Compared = Tracer<N>;

  ODEFUSE_HD operator bool() const { return false; }
  ODEFUSE_HD friend constexpr TracerMask operator&(TracerMask /*a*/, TracerMask /*b*/) { return {}; }
  ODEFUSE_HD friend constexpr TracerMask operator|(TracerMask /*a*/, TracerMask /*b*/) { return {}; }
  ODEFUSE_HD friend constexpr TracerMask operator!(TracerMask /*a*/) { return {}; }
};

}  // namespace masks

template <int N>
struct scalars::Tracer {
  using IsNumber = void;
  using IsTracer = void;
  using Mask = masks::TracerMask<N>;

  IndexSet<N> inputs;

  Tracer() = default;
  template <Arithmetic U>
  ODEFUSE_HD constexpr Tracer(U /*constant*/) {}
  ODEFUSE_HD constexpr Tracer(Mask /*comparison*/) {}

  template <class Integer>
    requires std::is_integral_v<Integer>
  ODEFUSE_HD explicit operator Integer() const {
    return 0;
  }

  template <class Function, class... Rest>
  ODEFUSE_HD static constexpr Tracer apply(Function /*function*/, const Tracer& x, const Rest&... rest) {
    Tracer result = x;
    (result.inputs.add(rest.inputs), ...);
    return result;
  }
  ODEFUSE_HD static constexpr Tracer choose(Mask m, const Tracer& a, const Tracer& b) {
    return apply(m, a, b);
  }

  ODEFUSE_HD constexpr Tracer operator+() const { return *this; }
  ODEFUSE_HD constexpr Tracer operator-() const { return *this; }

#define ODEFUSE_DETAIL_ARITHMETIC(op)                                                \
  ODEFUSE_HD friend constexpr Tracer operator op(const Tracer& a, const Tracer& b) { \
    return apply(0, a, b);                                                           \
  }                                                                                  \
  ODEFUSE_HD constexpr Tracer& operator op##=(const Tracer & b) { return *this = *this op b; }
  ODEFUSE_DETAIL_ARITHMETIC(+)
  ODEFUSE_DETAIL_ARITHMETIC(-)
  ODEFUSE_DETAIL_ARITHMETIC(*)
  ODEFUSE_DETAIL_ARITHMETIC(/)
#undef ODEFUSE_DETAIL_ARITHMETIC

#define ODEFUSE_DETAIL_COMPARISON(op) \
  ODEFUSE_HD friend constexpr Mask operator op(const Tracer& /*a*/, const Tracer& /*b*/) { return {}; }
  ODEFUSE_DETAIL_COMPARISON(<)
  ODEFUSE_DETAIL_COMPARISON(<=)
  ODEFUSE_DETAIL_COMPARISON(>)
  ODEFUSE_DETAIL_COMPARISON(>=)
  ODEFUSE_DETAIL_COMPARISON(==)
  ODEFUSE_DETAIL_COMPARISON(!=)
#undef ODEFUSE_DETAIL_COMPARISON
};

}  // namespace odefuse::detail
