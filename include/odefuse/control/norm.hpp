// The weighted root-mean-square norm, as in SUNDIALS.
#pragma once

#include "odefuse/control/entry_tolerance.hpp"
#include "odefuse/control/own_tolerances.hpp"
#include "odefuse/core/rough_math.hpp"

namespace odefuse::detail {

/// The mean of (weight(i) error(i) / (atol(i) + rtol max(|a[i]|, |b[i]|)))^2. With dual numbers it is the
/// largest of these means, as the values and each derivative are held to the tolerance by themselves.
template <class Tolerances, class Vector, class Error, class S = typename Vector::value_type,
          int Count = derivatives_of<S> + 1>
ODEFUSE_DETAIL_INLINE ValueOf<S> wrms_norm_squared(const Tolerances& tolerances, const Vector& a,
                                                   const Vector& b, Error error,
                                                   DualParts<Count> parts = {}) {
  using V = ValueOf<S>;
  using T = RealOf<S>;
  constexpr int N = Vector::size();
  const auto size = [&](int i, int k) -> V {
    return rough_max(abs(dual_part(a[i], k)), abs(dual_part(b[i], k)));
  };
  constexpr bool has_entries = moves_entries<S> && Count > 1;
  [[maybe_unused]] std::conditional_t<has_entries, EntryTolerance<V>, Nothing> of_entries;
  if constexpr (has_entries) of_entries.template measure<Vector>(tolerances, size);
  const auto tolerance = [&](int i, int k) {
    if constexpr (has_entries) {
      if (k == entry_part) return of_entries.at(tolerances, i, size(i, 0), size(i, k));
    }
    return V(tolerance_at(tolerances, i, size(i, k)));
  };
  const auto ratio = [&](int i, int k, const S& e) {
    return V(weigh(tolerances, i, dual_part(e, k)) * rough_reciprocal(tolerance(i, k)));
  };
  S sum = T(0);
  if constexpr (simd_across_components<S> && is_vec<Vector> && N > small_size) {
    Vector ratios;
    each<N>([&](int i) { ratios[i] = ratio(i, 0, error(i)); });
    sum = interleaved_sum<S>(N, [&](int i) { return ratios[i] * ratios[i]; });
  } else {
    each_own<Vector>([&](int i) {
      const S e = error(i);
      parts.each([&](int k) {
        const V weighted = ratio(i, k, e);
        dual_part(sum, k) += weighted * weighted;
      });
    });
  }
  parts.each([&](int k) { team_sum<TeamOf<Vector>>(dual_part(sum, k)); });
  V worst = dual_part(sum, parts.first);
  each<Count - 1>([&](int k) {
    const V& square = dual_part(sum, parts.first + k + 1);
    worst = max(worst, square) + nan_unless_finite(square);
  });
  return worst * (T(1) / N);
}

}  // namespace odefuse::detail
