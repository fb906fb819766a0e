// What a trajectory keeps from one step to the next, whatever its method. Every member has one value for each
// lane, so a trajectory moves between packs by copying its lane of each.
#pragma once

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

/// What a lane is doing. From `arrived` on, it has halted and needs attention outside the loop.
struct Phase {
  static constexpr int vacant = 0;
  static constexpr int waiting = 1;   ///< for a lane in the pack of its leg
  static constexpr int starting = 2;  ///< its slope is not yet known
  static constexpr int running = 3;
  static constexpr int arrived = 4;  ///< at a hard stop
  static constexpr int event = 5;
  static constexpr int paused = 6;  ///< its share of the step budget is spent
  static constexpr int hand_over = 7;
  static constexpr int non_finite = 8;
  static constexpr int step_too_small = 9;
  static constexpr int no_convergence = 10;
  static constexpr int log_full = 11;
};

/// What is known of one event condition.
template <class V>
struct RootState {
  V value;    ///< at the present time, less `offset`
  V side;     ///< the sign that it has to leave in order to fire; 0 while that is unknown
  V offset;   ///< what was left of it at a root, until it has moved clear
  V on_root;  ///< 1 from when it fires by passing through zero, rather than by a jump, until it moves
  V since;    ///< the time since it last fired
};

template <class S, int N, int P, int Conditions>
struct LaneState {
  using V = ValueOf<S>;

  Vec<S, N> y;
  Vec<S, N> f;
  Vec<S, P> p;
  S t_start_sensitivity;  ///< the derivatives of the time at which it starts

  V phase;
  V t;
  V t_low;  ///< time is t + t_low, so a step may be far finer than the spacing of t
  V direction;
  V origin;  ///< the last hard stop
  V stop;    ///< the next one
  V t_min;
  V t_max;  ///< the right-hand side is called between these only
  V next_save;

  V step;  ///< the size to try next; 0 to choose one
  V last_error;
  V older_error;
  V failures;  ///< rejections in a row
  V pivot_failures;

  // Counters, emptied into the statistics at every halt and so long before floating point could round them.
  V attempts_before_flush;
  V accepted;
  V rejected;
  V rhs_calls;
  V factorisations;

  V steps_to_test;  ///< steps until stiffness is next measured
  V probes;
  V stiff_probes;
  V votes;         ///< probes in a row that favour the other side of an automatic switch
  V votes_needed;  ///< the streak that it takes to leave the explicit side

  V fired;        ///< a bit for each condition
  V root_offset;  ///< from an event until the restart: see side_slopes.hpp
  Vec<RootState<V>, Conditions> root;
};

/// The times inside one step of signed size `h`.
template <class V>
struct StepInterval {
  V t;
  V t_low;
  V h;
  V remaining;  ///< the distance to the next hard stop
  V t_min;
  V t_max;

  ODEFUSE_DETAIL_INLINE V at(const V& theta) const { return clamp(t + (t_low + theta * h), t_min, t_max); }
};

/// Adds `h` to the two-part time without rounding, by Knuth's two-sum.
template <class V>
ODEFUSE_DETAIL_INLINE Vec<V, 2> add_compensated(const V& t, const V& t_low, const V& h) {
  const V step = h + t_low;
  const V sum = t + step;
  const V taken = sum - t;
  return {sum, (t - (sum - taken)) + (step - taken)};
}

}  // namespace odefuse::detail
