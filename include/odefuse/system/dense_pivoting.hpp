// What a dense LU is told of the state, to choose its pivots by.
#pragma once

#include "odefuse/system/derivatives.hpp"

namespace odefuse::detail {

/// For scaled pivoting, as the rows of a system with a mass matrix have units of their own. A size of 0, as
/// without atol, counts as 1.
template <class System, class V, class Tolerances>
ODEFUSE_DETAIL_INLINE auto sizes_for_pivoting([[maybe_unused]] const Point<System, V>& at,
                                              [[maybe_unused]] const Tolerances& tolerances) {
  if constexpr (System::has_mass) {
    using T = RealOf<V>;
    typename System::template Vector<V> sizes;
    each_own<decltype(sizes)>([&](int i) {
      const V size = abs(value_of(at.y[i])) + tolerances.atol(i) / tolerances.rtol;
      sizes[i] = select(size > T(tiny<T> / (epsilon<T> * epsilon<T>)), size, V(1));
    });
    return sizes;
  } else {
    return Nothing{};
  }
}

/// A state that is exactly zero keeps its diagonal pivot unless that is tiny, as an exchange would mix the
/// rounding of another row into it.
template <class Lu, class System, class V, class Tolerances>
ODEFUSE_DETAIL_INLINE void factor_keeping_zeros(Lu& lu, const Point<System, V>& at, const V& inv_gamma_h,
                                                const Tolerances& tolerances) {
  using T = RealOf<V>;
  const auto& y = whole(at.y);
  const auto stays = [&](int k, const V& pivot) {
    if constexpr (System::has_mass) {
      const auto& mass = at.system.mass;
      const V least =
          T(root_epsilon<T>) * abs(inv_gamma_h * (mass.is_algebraic(k) ? T(0) : mass.diagonal(k)));
      return value_of(y[k]) == 0 && pivot > least && least > 0;
    } else {
      return value_of(y[k]) == 0 && pivot > T(root_epsilon<T>) * abs(inv_gamma_h);
    }
  };
  lu.factor(stays, sizes_for_pivoting(at, tolerances));
}

}  // namespace odefuse::detail
