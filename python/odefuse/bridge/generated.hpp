// What generated code calls beside the library.
#pragma once

#include "dopri5.hpp"
#include "odefuse/odefuse.hpp"

namespace odefuse::detail::bridge {

/// `x` without derivatives. The recorded graph has no such operation, so there `x` is scaled by powers of 2
/// to an integer, and rounded.
template <class X>
ODEFUSE_DETAIL_INLINE X held_fixed(const X& x) {
  using T = RealOf<X>;
  if constexpr (derivatives_of<X> > 0) {
    return X(bridge::held_fixed(x.value));
  } else if constexpr (Arithmetic<X> || lanes_of<X> > 1) {
    return x;
  } else {
    constexpr T integers_from = 1 / epsilon<T>;
    constexpr T first = static_cast<T>(sizeof(T) == sizeof(double) ? 0x1p970 : 0x1p104);
    constexpr T second = integers_from * integers_from;
    const auto small = abs(x) < integers_from;
    const auto tiniest = abs(x) < integers_from / first;
    const X whole = trunc(x * select(small, first, T(1)) * select(tiniest, second, T(1)));
    return whole * select(small, 1 / first, T(1)) * select(tiniest, 1 / second, T(1));
  }
}

/// Reads of tables as calls. A function with many would take minutes to compile if each were inlined.
template <int Count, class View, class Member, class X>
ODEFUSE_DETAIL_NOINLINE auto outlined_run(const View& table, const Member& member, const X& first) {
  return ViewAccess::run<Count>(table, member, first);
}

template <class View, class Member, class X>
ODEFUSE_DETAIL_NOINLINE auto outlined_search(const View& table, const Member& member, const X& x) {
  return table.search(member, x);
}

}  // namespace odefuse::detail::bridge
