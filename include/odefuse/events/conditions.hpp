// The conditions of events, and what a trajectory remembers of each.
#pragma once

#include <cstdint>

#include "odefuse/integrate/integrator.hpp"

namespace odefuse {

/// Which changes of sign fire an event, in the direction of travel.
enum class Crossing : std::uint8_t {
  any,      ///< both
  rising,   ///< from negative to positive
  falling,  ///< from positive to negative
};

/// Limits on the events of each trajectory. The solve throws `std::invalid_argument` for a negative count, or
/// `samples` outside 1 to 1,000,000.
struct EventOptions {
  std::int32_t max_events = 100'000;  ///< one more gives the status `too_many_events`
  std::int32_t samples = 32;          ///< crossings that are at least 1 / samples of a step apart are found
  std::int32_t log_capacity = 0;      ///< events to record; one more gives the status `log_full`
};

namespace detail {

struct Stop {};

/// The action of the `switch_when` after leg `Last`, whose condition is watched in legs `First` to `Last`.
template <int First, int Last>
struct SwitchAction {
  static constexpr int first = First;
  static constexpr int last = Last;
};

/// `Action` is `Stop`, a `SwitchAction` or a `FunctorRef`.
template <class I, class Test, class Action>
struct Condition {
  using S = ScalarOf<I>;
  static constexpr bool generic = CallableWith<Test, I, TestScalar<I>, TestScalar<I>, TestScalar<I>>;
  using Value = std::invoke_result_t<const Test&, const S&, const decltype(I::y0)&, const decltype(I::p)&>;
  static constexpr bool comparison = std::is_same_v<Value, bool>;
  static constexpr bool stops = std::is_same_v<Action, Stop>;
  static constexpr bool switches = requires { Action::first; };

  FunctorRef<Test> test;
  Action action;
  Crossing crossing;

  /// The sign that it does not fire by leaving, or 0.
  ODEFUSE_DETAIL_INLINE int ignored_side() const {
    return crossing == Crossing::any ? 0 : crossing == Crossing::rising ? 1 : -1;
  }

  ODEFUSE_DETAIL_INLINE static constexpr bool watched_in([[maybe_unused]] int leg) {
    if constexpr (switches) {
      return leg >= Action::first && leg <= Action::last;
    } else {
      return true;
    }
  }
};

/// What is known of one condition g.
template <class V>
struct RootState {
  V value;    ///< g - offset, at the present time
  V side;     ///< the sign that it has to leave in order to fire; 0 while that is unknown
  V offset;   ///< the residual g(t*) at the last root, until |g| exceeds it, so that the root does not fire
              ///< twice
  V on_root;  ///< 1 from when it fires by passing through zero, rather than by a jump, until it moves
  V since;    ///< the time since it last fired
  V noisy;    ///< 1 if noise moved g in the last step that had a root

  auto fields(auto visit) { return visit(value, side, offset, on_root, since, noisy); }

  /// Whether it is still at the root at which it fired, if g is now `g`.
  ODEFUSE_DETAIL_INLINE MaskOf<V> at_root(const V& g) const {
    return on_root > 0 && abs(g) <= abs(value + offset);
  }
};

template <class V, int Count>
struct EventState {
  Vec<RootState<V>, Count> roots;
  V fired;  ///< a bit for each condition

  auto fields(auto visit) { return visit(roots, fired); }
};

/// What the derivatives of the times of roots depend on, beside the conditions.
template <class S, class V>
struct RootCauses {
  V jumped;                  ///< 1 if a jump of algebraic states has fired them
  PerLane<S, V> last_start;  ///< the time of the last halt

  auto fields(auto visit) { return visit(jumped, last_start); }
};

/// A comparison counts as 1 while false and -1 once true. A condition that `Leg` does not watch counts as 1.
template <class Leg, class Conditions, class V, class State, class S, int P>
ODEFUSE_DETAIL_INLINE Vec<V, Conditions::size> evaluate_conditions(const Conditions& conditions,
                                                                   const MaskOf<V>& active, const V& t,
                                                                   const State& y, const Vec<S, P>& p) {
  const auto& all = whole(y);
  Vec<V, Conditions::size> values;
  each_item(conditions, [&](const auto& condition, auto e) {
    using Watched = std::remove_cvref_t<decltype(condition)>;
    S value = 1;
    if constexpr (Watched::watched_in(Leg::index)) {
      call_lanes<Watched::generic>(
          active, S(t), all, p, value,
          [&](const auto& time, const auto& state, const auto& parameters, auto& out) {
            using Out = std::remove_cvref_t<decltype(out)>;
            if constexpr (Watched::comparison) {
              out = select((*condition.test)(time, state, parameters), Out(-1), Out(1));
            } else {
              out = static_cast<Out>((*condition.test)(time, state, parameters));
            }
          });
    }
    values[e.value] = value_of(value);
  });
  return values;
}

template <class V>
ODEFUSE_DETAIL_INLINE V sign_or(const V& x, const V& otherwise) {
  return select(x > 0, V(1), select(x < 0, V(-1), otherwise));
}

/// The times in a step as conditions see them: unlike the right-hand side, they reach the tstops themselves.
template <class V>
ODEFUSE_DETAIL_INLINE StepInterval<V> condition_interval(const TimeState<V>& time, StepInterval<V> interval) {
  interval.t_min = min(time.last_tstop, time.next_tstop);
  interval.t_max = max(time.last_tstop, time.next_tstop);
  return interval;
}

/// y + span slope, with the derivatives of `y` as they were.
template <class State, class V>
ODEFUSE_DETAIL_INLINE State moved_along(State y, const auto& slope, const V& span) {
  each_own<State>([&](int i) { dual_part(y[i], 0) += span * value_of(slope[i]); });
  return y;
}

}  // namespace detail
}  // namespace odefuse
