// Everything that the trajectories of a solve share, in a form that can be copied to a GPU, and what each of
// them keeps for itself.
#pragma once

#include <cstdint>

#include "odefuse/integrate/output.hpp"
#include "odefuse/state/lane_state.hpp"
#include "odefuse/steppers/switch.hpp"

namespace odefuse {

/// Which changes of sign fire an event, in the direction of travel.
enum class Crossing : std::uint8_t { any, rising, falling };

/// Limits on a trajectory's events.
struct EventOptions {
  std::int32_t max_events = 100'000;
  std::int32_t samples = 32;      ///< crossings that are at least 1 / samples of a step apart are found
  std::int32_t log_capacity = 0;  ///< events to record, with their times and states
};

namespace detail {

struct Stop {};

/// The action of a `switch_when`, whose condition is watched in legs `First` to `Switch`.
template <int First, int Last>
struct SwitchAction {
  static constexpr int first = First;
  static constexpr int last = Last;
};

/// `Action` is `Stop`, a `SwitchAction` or a `FunctorRef` functor.
template <class I, class Test, class Action>
struct Condition {
  using S = ScalarOf<I>;
  static constexpr bool generic = CallableWith<Test, I, TestScalar<I>, TestScalar<I>, TestScalar<I>>;
  using Value = std::invoke_result_t<const Test&, const S&, const decltype(I::y0)&, const decltype(I::p)&>;
  static constexpr bool comparison = std::is_same_v<Value, bool>;
  static constexpr bool stops = std::is_same_v<Action, Stop>;
  static constexpr bool flips = requires { Action::first; };

  FunctorRef<Test> test;
  Action action;
  Crossing crossing;

  ODEFUSE_DETAIL_INLINE static constexpr bool watched_in([[maybe_unused]] int leg) {
    if constexpr (flips) {
      return leg >= Action::first && leg <= Action::last;
    } else {
      return true;
    }
  }
};

/// A monotonic list of times.
template <class T>
struct TimeList {
  const T* times;
  std::int32_t count;

  /// The number of leading times for which `before` holds.
  template <class Before>
  ODEFUSE_DETAIL_INLINE std::int32_t leading(Before before) const {
    std::int32_t low = 0;
    for (std::int32_t high = count; low < high;) {
      const std::int32_t middle = low + (high - low) / 2;
      if (before(times[middle])) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

/// Hard stops. `Times` is an ascending `TimeList` or a `FunctorRef` functor of the `Ivp`; `Action` is a
/// `FunctorRef` functor, or `Nothing` for a jump in the right-hand side.
template <class Times, class Action>
struct Tstops {
  static constexpr bool shared = requires(Times list) { list.count; };
  Times times;
  Action action;
};

// When to save: at the end (`Nothing`), at the times of a `TimeList`, or on a grid of each trajectory's own.
template <class Grid>
struct OwnGrid {
  FunctorRef<Grid> time;
  std::int32_t count;
};

// What to save: the state (`Nothing`), some of its components, or a `FunctorRef` function of it.
template <int... Index>
struct Components {
  static constexpr int count = sizeof...(Index);
  template <int N>
  static constexpr bool within = ((Index >= 0 && Index < N) && ...);
};

enum class PathKind : std::uint8_t { none, steps, dense };

template <class>
inline constexpr bool has_own_times = false;
template <class... Stops>
inline constexpr bool has_own_times<Tuple<Stops...>> = (!Stops::shared || ...);

template <class>
inline constexpr bool has_stop_event = false;
template <class... Conditions>
inline constexpr bool has_stop_event<Tuple<Conditions...>> = (Conditions::stops || ...);

template <class I, class SolverTree, class ConditionList, class TimedList, class SaveTimes,
          class SaveProjection, int Width, PathKind Path>
struct SolveConfig {
  using Ivp = I;
  using Solver = SolverTree;
  using Conditions = ConditionList;
  using Scalar = ScalarOf<I>;
  using T = RealOf<Scalar>;
  static constexpr int N = IvpShape<I>::states;
  static constexpr int P = IvpShape<I>::parameters;
  static constexpr int M = Width;
  static constexpr int legs = Solver::legs;
  static constexpr bool has_events = Conditions::size > 0;
  static constexpr bool saves_final = std::is_same_v<SaveTimes, Nothing>;
  static constexpr bool own_grid = !saves_final && !std::is_same_v<SaveTimes, TimeList<T>>;
  static constexpr bool own_stops = has_own_times<TimedList>;
  static constexpr PathKind path = Path;
  static constexpr int path_dense_terms = Path == PathKind::dense ? Solver::dense_terms : 0;

  Solver solver;
  Conditions conditions;  ///< the user's events, then those of `switch_when`
  TimedList timed;
  SaveTimes when;
  SaveProjection what;
  EventOptions event_limits;
  std::int32_t path_capacity;  ///< rows; 0 where paths grow
  Output out;

  ODEFUSE_DETAIL_INLINE std::int32_t slots() const {
    if constexpr (saves_final) {
      return 1;
    } else {
      return when.count;
    }
  }
};

/// The bookkeeping of one trajectory, which the loop leaves alone.
template <class Config>
struct TrajectoryInfo {
  using S = typename Config::Scalar;
  using T = typename Config::T;

  std::uint64_t row;
  std::uint64_t index;  ///< in the whole ensemble
  Stats<S> stats;
  T t0;
  S t1;
  S stop;
  SwitchState<S, Config::legs - 1> switches;
  std::conditional_t<Config::own_stops, typename Config::Ivp, Nothing> ivp;
  int leg;
  int stability_limited_leg;
  std::int32_t next_slot;
  std::int32_t slot_stride;
  std::int32_t slots_left;
  std::int32_t saved;
  std::int32_t path_rows;
};

/// The trajectories that advance together: a pack of them on the CPU, and one on a GPU.
template <class Config, class Value>
struct Batch
    : LaneState<Over<typename Config::Scalar, Value>, Config::N, Config::P, Config::Conditions::size> {
  using V = Value;
  using S = Over<typename Config::Scalar, V>;
  using State = Vec<S, Config::N>;
  using Numbers = LaneState<S, Config::N, Config::P, Config::Conditions::size>;

  TrajectoryInfo<Config> infos[lanes_of<V>];
};

}  // namespace detail
}  // namespace odefuse
