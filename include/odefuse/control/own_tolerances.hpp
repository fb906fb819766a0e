// Tolerances that differ from trajectory to trajectory.
#pragma once

#include "odefuse/core/team.hpp"

namespace odefuse {

/// For `own_tolerances`: those of one trajectory. The error norm is the root mean square of weight[i]
/// error[i] / (atol[i] + rtol |y[i]|), over the states whose weight is not 0.
template <int N>
struct Tolerances {
  double rtol;            ///< as in `Adaptive`
  Vec<double, N> atol;    ///< for each state
  Vec<double, N> weight;  ///< 0 leaves a state out; not all may be 0
};

namespace detail {

template <class T>
inline constexpr double finest_rtol = sizeof(T) == 4 ? 2.4e-7 : 4.5e-16;

template <class V, int N, class Team>
struct LaneTolerances {
  V rtol;
  VectorOf<V, N, Team> atols;
  VectorOf<V, N, Team> weights;  ///< times sqrt(N / the number that are not 0)

  auto fields(auto visit) { return visit(rtol, atols, weights); }

  /// Returns false if they cannot be used.
  ODEFUSE_DETAIL_INLINE bool set(int lane, const Tolerances<N>& given) {
    using T = RealOf<V>;
    bool valid = given.rtol >= finest_rtol<T> && given.rtol < 1;
    int counted = 0;
    each<N>([&](int i) { counted += given.weight[i] > 0 ? 1 : 0; });
    const double factor = sqrt(double{N} / max(counted, 1));
    set_lane(rtol, lane, static_cast<T>(given.rtol));
    each_own<decltype(atols)>([&](int i) {
      const auto atol = static_cast<T>(given.atol[i]);
      const auto weight = static_cast<T>(factor * given.weight[i]);
      valid = valid && atol >= 0 && isfinite(atol) && weight >= 0 && isfinite(weight);
      set_lane(atols[i], lane, max(atol, tiny<T>));
      set_lane(weights[i], lane, weight);
    });
    team_all<Team>(valid);
    return valid && counted > 0;
  }
};

/// Stands in for the shared tolerances of a controller.
template <class V, class Own>
struct UnweightedTolerances {
  static constexpr bool adaptive = true;
  V rtol;
  const Own& own;

  ODEFUSE_DETAIL_INLINE const V& atol(int i) const { return own.atols[i]; }
};

template <class V, class Own>
struct WeightedTolerances : UnweightedTolerances<V, Own> {
  ODEFUSE_DETAIL_INLINE const V& weight(int i) const { return this->own.weights[i]; }
};

/// For an iteration, which must converge even in the states whose error is not controlled.
template <class Shared>
ODEFUSE_DETAIL_INLINE const Shared& unweighted(const Shared& tolerances) {
  return tolerances;  // NOLINT(bugprone-return-const-ref-from-parameter)
}

template <class V, class Own>
ODEFUSE_DETAIL_INLINE const UnweightedTolerances<V, Own>& unweighted(
    const WeightedTolerances<V, Own>& tolerances) {
  return tolerances;
}

/// The error that component `i` may have, at the magnitude `size`.
template <class Given, class V>
ODEFUSE_DETAIL_INLINE auto tolerance_at(const Given& tolerances, int i, const V& size) {
  return tolerances.atol(i) + tolerances.rtol * size;
}

/// `x` times the weight of state `i`, if there are weights.
template <class Given, class V>
ODEFUSE_DETAIL_INLINE V weigh([[maybe_unused]] const Given& tolerances, [[maybe_unused]] int i, const V& x) {
  if constexpr (requires { tolerances.weight(i); }) {
    return x * tolerances.weight(i);
  } else {
    return x;
  }
}

}  // namespace detail
}  // namespace odefuse
