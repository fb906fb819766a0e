// Checks the arguments of a solve, and turns them into a `Config`.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "odefuse/events/tstops.hpp"
#include "odefuse/output/column_observer.hpp"
#include "odefuse/sensitivity/jumps.hpp"
#include "odefuse/sensitivity/time_sensitivity.hpp"
#include "odefuse/solve/make_solver.hpp"
#include "odefuse/switching/stiffness.hpp"

namespace odefuse::detail {

inline constexpr int max_numbers = 1024;   ///< states, as a step keeps some vectors of them on the stack
inline constexpr int max_conditions = 24;  ///< a float holds a bit for each
inline constexpr std::int64_t max_slots = 1'000'000'000;

inline std::int32_t checked_count(const char* name, std::int64_t count, std::int64_t least = 0) {
  if (count < least || count > max_slots)
    throw_invalid_argument(name, " = ", count, " must be between ", least, " and ", max_slots);
  return static_cast<std::int32_t>(count);
}

template <class T>
ODEFUSE_DETAIL_COLD std::vector<T> checked_times(const char* name, const std::vector<double>& times) {
  checked_count("the number of times", static_cast<std::int64_t>(times.size()));
  std::vector<T> rounded(times.size());
  for (std::size_t j = 0; j < times.size(); ++j) {
    rounded[j] = static_cast<T>(times[j]);
    if (!std::isfinite(rounded[j]))
      throw_invalid_argument(name, ": time ", j, " is ", times[j], "; times must be finite");
  }
  return rounded;
}

template <class T, class Executor>
TimeList<T> upload_times(const char* purpose, std::vector<T> times, Executor& executor) {
  const auto count = static_cast<std::int32_t>(times.size());
  return {executor.upload(purpose, std::move(times)), count};
}

template <class I, class SaveTimes, class Executor>
ODEFUSE_DETAIL_COLD auto make_when([[maybe_unused]] const SaveTimes& when,
                                   [[maybe_unused]] Executor& executor) {
  if constexpr (std::is_same_v<SaveTimes, Nothing>) {
    return when;
  } else if constexpr (std::is_same_v<SaveTimes, std::vector<double>>) {
    auto times = checked_times<RealOf<ScalarOf<I>>>("save_at", when);
    const auto rising = std::is_sorted_until(when.begin(), when.end());
    const auto falling = std::is_sorted_until(when.begin(), when.end(), std::greater<>());
    if (const auto turn = std::max(rising, falling); turn != when.end()) {
      throw_invalid_argument("save_at: time ", turn - when.begin(), " is ", *turn, ", after ", turn[-1],
                             "; the times must be monotonic, so sort them");
    }
    return upload_times("save times", std::move(times), executor);
  } else {
    static_assert(std::is_invocable_v<const decltype(when.time)&, const I&, int>,
                  "odefuse: the grid of save_at(count, grid) must be callable as grid(ivp, j) const");
    return OwnGrid<decltype(when.time)>{executor.hold(when.time),
                                        checked_count("the number of slots", when.count)};
  }
}

template <class I, class SaveProjection>
constexpr int saved_width() {
  using S = ScalarOf<I>;
  constexpr int N = IvpShape<I>::states;
  if constexpr (std::is_same_v<SaveProjection, Nothing>) {
    return N;
  } else if constexpr (requires { SaveProjection::count; }) {
    static_assert(SaveProjection::template within<N>,
                  "odefuse: save_components names a state that does not exist");
    return SaveProjection::count;
  } else {
    static_assert(CallableWith<SaveProjection, I, S, S, S>,
                  "odefuse: save_values needs a function(t, y, p) const");
    using Values = std::remove_cvref_t<
        std::invoke_result_t<const SaveProjection&, const S&, const decltype(I::y0)&, const decltype(I::p)&>>;
    if constexpr (Numeric<Values>) {
      return 1;
    } else if constexpr (foreign_size<Values> >= 0) {
      return foreign_size<Values>;
    } else {
      return Values::size();
    }
  }
}

template <class SaveProjection, class Executor>
auto make_what(const SaveProjection& what, [[maybe_unused]] Executor& executor) {
  if constexpr (std::is_same_v<SaveProjection, Nothing> || requires { SaveProjection::count; }) {
    return what;
  } else {
    return executor.hold(what);
  }
}

/// Actions that are not functors stay as they are.
template <class I, class Action, class Executor>
auto make_action(const Action& action, [[maybe_unused]] Executor& executor) {
  if constexpr (std::is_same_v<Action, Stop> || std::is_same_v<Action, Nothing>) {
    return action;
  } else {
    static_assert(std::is_invocable_v<const Action&, const ScalarOf<I>&,
                                      Uncopyable<ScalarOf<I>, IvpShape<I>::states>&, const decltype(I::p)&>,
                  "odefuse: an action must be odefuse::stop, or callable as action(t, y, p) const with y "
                  "taken by reference");
    return executor.hold(action);
  }
}

template <class I, class Executor, class Option>
ODEFUSE_DETAIL_COLD auto make_timed([[maybe_unused]] Executor& executor,
                                    [[maybe_unused]] const Option& option) {
  if constexpr (OfKind<Option, Kind::Jumps> || OfKind<Option, Kind::TimedAction>) {
    static_assert(!std::is_same_v<decltype(option.action), Stop>, "odefuse: to stop at a given time, set t1");
    const auto timed = [&](auto times) {
      auto action = make_action<I>(option.action, executor);
      return tuple_of(Tstops<I, decltype(times), decltype(action)>{{}, times, action});
    };
    if constexpr (std::is_same_v<decltype(option.times), std::vector<double>>) {
      auto times = checked_times<RealOf<ScalarOf<I>>>(OfKind<Option, Kind::Jumps> ? "jumps_at" : "action_at",
                                                      option.times);
      std::sort(times.begin(), times.end());
      return timed(upload_times("tstops", std::move(times), executor));
    } else {
      static_assert(std::is_invocable_v<const decltype(option.times)&, const I&>,
                    "odefuse: times must be a range of numbers, or callable as times(ivp) const");
      return timed(executor.hold(option.times));
    }
  } else {
    return Tuple<>{};
  }
}

template <class I, class Executor, class Option>
auto make_event([[maybe_unused]] Executor& executor, [[maybe_unused]] const Option& option) {
  if constexpr (OfKind<Option, Kind::Event>) {
    return tuple_of(
        make_condition<I>(option.test, make_action<I>(option.action, executor), option.crossing, executor));
  } else {
    return Tuple<>{};
  }
}

template <bool Wanted, class X>
auto part_if([[maybe_unused]] const X& part) {
  if constexpr (Wanted) {
    return tuple_of(part);
  } else {
    return Tuple<>{};
  }
}

template <class I, class... Each>
auto make_events([[maybe_unused]] const Tuple<Each...>& conditions,
                 [[maybe_unused]] const EventOptions& limits) {
  static_assert(sizeof...(Each) <= max_conditions, "odefuse: a solve has at most 24 conditions");
  if constexpr (sizeof...(Each) == 0) {
    return Tuple<>{};
  } else if constexpr (derivatives_of<ScalarOf<I>> > 0) {
    return tuple_of(EventsWithJumps<I, Each...>{{{}, conditions, limits}});
  } else {
    return tuple_of(Events<I, Each...>{{}, conditions, limits});
  }
}

template <class I, class Tree, class... Parts>
Integrator<I, Tree, Parts...> integrator_of(const Tree& tree, const Tuple<Parts...>& parts) {
  return {tree, parts};
}

/// False, after one short message, if the arguments cannot make a solve.
template <class I, class F, class... Options>
constexpr bool check_arguments() {
  using S = ScalarOf<I>;
  constexpr int N = IvpShape<I>::states;
  constexpr bool number = std::is_same_v<RealOf<S>, float> || std::is_same_v<RealOf<S>, double>;
  constexpr bool sized = N >= 1 && N <= max_numbers && N * (derivatives_of<S> + 1) <= 2 * max_numbers;
  static_assert(number, "odefuse: the number type of an Ivp must be float, double or a Dual of one of them");
  static_assert(
      sized,
      "odefuse: a system has 1 to 1024 states, and at most 2048 numbers with their derivatives; for a "
      "larger one use a solver for single large systems, such as SUNDIALS CVODE");
  static_assert(no_repeats<Options...>,
                "odefuse: an option is given twice; only event and action_at may repeat");
  static_assert(count_of_kind<Kind::Equations, Options...> == 0,
                "odefuse: rhs(f) is an option of leg(method, ...)");
  if constexpr (number && sized) {
    constexpr bool callable = RightHandSide<typename Unwrapped<F>::Function, I>;
    static_assert(
        callable,
        "odefuse: the right-hand side must be callable as f(auto t, const auto& y, const auto& p, auto& dy) "
        "const, or with plain Vecs of the same sizes as the Ivp's");
    return callable && no_repeats<Options...>;
  } else {
    return false;
  }
}

/// `executor` is the backend's: `executor.upload(purpose, array)` puts an array where the backend can read
/// it, and `executor.hold(functor)` vets a functor.
template <class I, class F, class Spec, class Executor, class... Options>
ODEFUSE_DETAIL_COLD auto make_config(const F& f, const Spec& spec, Executor& executor,
                                     const Options&... options) {
  const Adaptive adaptive;
  const Setting<Kind::SaveProjection, Nothing> whole_state{};
  const PathOption<PathKind::none> no_path;
  const auto& steps = find_option<Kind::Steps>(options..., adaptive);
  const auto& what = find_option<Kind::SaveProjection>(options..., whole_state).value;
  const auto path = find_option<Kind::Path>(options..., no_path);
  const EventOptions limits = find_option<Kind::EventLimits>(options..., EventOptions{});
  checked_count("max_events", limits.max_events);
  checked_count("log_capacity", limits.log_capacity);
  if (limits.samples < 1 || limits.samples > 1'000'000)
    throw_invalid_argument("samples = ", limits.samples, " must be between 1 and 1000000");

  auto solver = SolverMaker<I, F, std::remove_cvref_t<decltype(steps)>, Executor>(f, steps, executor)
                    .template make<0>(spec);
  auto conditions = join_all(make_event<I>(executor, options)..., solver.triggers);
  auto timed = join_all(make_timed<I>(executor, options)..., Tuple<>{});
  auto when = make_when<I>(find_option<Kind::SaveTimes>(options..., save_final).value, executor);
  auto saved = make_what(what, executor);
  constexpr int legs = decltype(solver.tree)::legs;
  static_assert(legs <= max_legs, "odefuse: a solver has at most 32 legs");
  auto integrator = integrator_of<I>(
      solver.tree,
      join_all(part_if<(legs > 1)>(LegSelection<I, legs - 1>{}), timed, make_events<I>(conditions, limits),
               part_if<(derivatives_of<ScalarOf<I>> > 0)>(TimeSensitivity<I>{}), tuple_of(StiffnessTest{})));
  using Output = ColumnObserver<decltype(integrator), decltype(when), decltype(saved),
                                saved_width<I, std::remove_cvref_t<decltype(what)>>(), decltype(path)::kind>;
  return SolveConfig<decltype(integrator), Output>{
      integrator,
      {{}, when, saved, limits.log_capacity, checked_count("the path's capacity", path.capacity), {}}};
}

}  // namespace odefuse::detail
