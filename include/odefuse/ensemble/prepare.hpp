// Checks the arguments of a solve, and turns them into a `Problem`.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "odefuse/ensemble/prepare_solver.hpp"

namespace odefuse::detail {

inline constexpr int max_numbers = 1024;   ///< states, as a step keeps some vectors of them on the stack
inline constexpr int max_conditions = 24;  ///< a float holds a bit for each
inline constexpr std::int64_t max_slots = 1'000'000'000;

inline std::int32_t checked_count(const char* name, std::int64_t count, std::int64_t least = 0) {
  if (count < least || count > max_slots)
    refuse(name, " = ", count, " must be between ", least, " and ", max_slots);
  return static_cast<std::int32_t>(count);
}

template <class T>
ODEFUSE_DETAIL_COLD std::vector<T> checked_times(const char* name, const std::vector<double>& times) {
  checked_count("the number of times", static_cast<std::int64_t>(times.size()));
  std::vector<T> rounded(times.size());
  for (std::size_t j = 0; j < times.size(); ++j) {
    rounded[j] = static_cast<T>(times[j]);
    if (!std::isfinite(rounded[j])) refuse(name, ": time ", j, " is ", times[j], "; times must be finite");
  }
  return rounded;
}

template <class T, class Place>
TimeList<T> place_times(const char* purpose, std::vector<T> times, Place& place) {
  const auto count = static_cast<std::int32_t>(times.size());
  return {place(purpose, std::move(times)), count};
}

template <class I, class When, class Place>
ODEFUSE_DETAIL_COLD auto make_when([[maybe_unused]] const When& when, [[maybe_unused]] Place& place) {
  if constexpr (std::is_same_v<When, Nothing>) {
    return when;
  } else if constexpr (std::is_same_v<When, std::vector<double>>) {
    auto times = checked_times<RealOf<ScalarOf<I>>>("save_at", when);
    const auto rising = std::is_sorted_until(when.begin(), when.end());
    const auto falling = std::is_sorted_until(when.begin(), when.end(), std::greater<>());
    if (const auto turn = std::max(rising, falling); turn != when.end()) {
      refuse("save_at: time ", turn - when.begin(), " is ", *turn, ", after ", turn[-1],
             "; the times must be monotonic, so sort them");
    }
    return place_times("save times", std::move(times), place);
  } else {
    static_assert(std::is_invocable_v<const decltype(when.time)&, const I&, int>,
                  "odefuse: the grid of save_at(count, grid) must be callable as grid(ivp, j) const");
    return OwnGrid<decltype(when.time)>{place.hold(when.time),
                                        checked_count("the number of slots", when.count)};
  }
}

template <class I, class What>
constexpr int saved_width() {
  using S = ScalarOf<I>;
  constexpr int N = IvpShape<I>::states;
  if constexpr (std::is_same_v<What, Nothing>) {
    return N;
  } else if constexpr (requires { What::count; }) {
    static_assert(What::template within<N>, "odefuse: save_components names a state that does not exist");
    return What::count;
  } else {
    static_assert(Takes<What, I, S, S, S>, "odefuse: save_values needs a function(t, y, p) const");
    using Values = std::remove_cvref_t<
        std::invoke_result_t<const What&, const S&, const decltype(I::y0)&, const decltype(I::p)&>>;
    if constexpr (Numeric<Values>) {
      return 1;
    } else if constexpr (foreign_size<Values> >= 0) {
      return foreign_size<Values>;
    } else {
      return Values::size();
    }
  }
}

template <class What, class Place>
auto make_what(const What& what, [[maybe_unused]] Place& place) {
  if constexpr (std::is_same_v<What, Nothing> || requires { What::count; }) {
    return what;
  } else {
    return place.hold(what);
  }
}

/// Actions that are not functors stay as they are.
template <class I, class Action, class Place>
auto make_action(const Action& action, [[maybe_unused]] Place& place) {
  if constexpr (std::is_same_v<Action, Stop> || std::is_same_v<Action, Nothing>) {
    return action;
  } else {
    static_assert(std::is_invocable_v<const Action&, const ScalarOf<I>&,
                                      Uncopyable<ScalarOf<I>, IvpShape<I>::states>&, const decltype(I::p)&>,
                  "odefuse: an action must be odefuse::stop, or callable as action(t, y, p) const with y "
                  "taken by reference");
    return place.hold(action);
  }
}

template <class I, class Place, class Option>
ODEFUSE_DETAIL_COLD auto make_timed([[maybe_unused]] Place& place, [[maybe_unused]] const Option& option) {
  if constexpr (OfKind<Option, Kind::Jumps> || OfKind<Option, Kind::TimedAction>) {
    static_assert(!std::is_same_v<decltype(option.action), Stop>, "odefuse: to stop at a given time, set t1");
    const auto timed = [&](auto times) {
      auto action = make_action<I>(option.action, place);
      return tuple_of(Timed<decltype(times), decltype(action)>{times, action});
    };
    if constexpr (std::is_same_v<decltype(option.times), std::vector<double>>) {
      auto times = checked_times<RealOf<ScalarOf<I>>>(OfKind<Option, Kind::Jumps> ? "jumps_at" : "action_at",
                                                      option.times);
      std::sort(times.begin(), times.end());
      return timed(place_times("hard stops", std::move(times), place));
    } else {
      static_assert(std::is_invocable_v<const decltype(option.times)&, const I&>,
                    "odefuse: times must be a range of numbers, or callable as times(ivp) const");
      return timed(place.hold(option.times));
    }
  } else {
    return Tuple<>{};
  }
}

template <class I, class Place, class Option>
auto make_event([[maybe_unused]] Place& place, [[maybe_unused]] const Option& option) {
  if constexpr (OfKind<Option, Kind::Event>) {
    return tuple_of(
        make_condition<I>(option.test, make_action<I>(option.action, place), option.crossing, place));
  } else {
    return Tuple<>{};
  }
}

template <class First, class... Rest>
auto join_all(const First& first, const Rest&... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return first;
  } else {
    return join(first, join_all(rest...));
  }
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

/// `place` is the backend's: `place(purpose, array)` puts an array where the backend can read it, and
/// `place.hold(functor)` vets a functor.
template <class I, class F, class Spec, class Place, class... Options>
ODEFUSE_DETAIL_COLD auto make_problem(const F& f, const Spec& spec, Place& place, const Options&... options) {
  const Adaptive adaptive;
  const Setting<Kind::What, Nothing> whole_state{};
  const PathOption<PathKind::none> no_path;
  const auto& steps = find_option<Kind::Steps>(options..., adaptive);
  const auto& what = find_option<Kind::What>(options..., whole_state).value;
  const auto path = find_option<Kind::Path>(options..., no_path);
  const EventOptions limits = find_option<Kind::EventLimits>(options..., EventOptions{});
  checked_count("max_events", limits.max_events);
  checked_count("log_capacity", limits.log_capacity);
  if (limits.samples < 1 || limits.samples > 1'000'000)
    refuse("samples = ", limits.samples, " must be between 1 and 1000000");

  auto solver =
      SolverMaker<I, F, std::remove_cvref_t<decltype(steps)>, Place>(f, steps, place).template make<0>(spec);
  auto conditions = join_all(make_event<I>(place, options)..., solver.triggers);
  auto timed = join_all(make_timed<I>(place, options)..., Tuple<>{});
  auto when = make_when<I>(find_option<Kind::When>(options..., save_final).value, place);
  auto saved = make_what(what, place);
  static_assert(decltype(solver.tree)::legs <= max_legs, "odefuse: a solver has at most 32 legs");
  static_assert(decltype(conditions)::size <= max_conditions, "odefuse: a solve has at most 24 conditions");
  using Made =
      Problem<I, decltype(solver.tree), decltype(conditions), decltype(timed), decltype(when),
              decltype(saved), saved_width<I, std::remove_cvref_t<decltype(what)>>(), decltype(path)::kind>;
  return Made{solver.tree,
              conditions,
              timed,
              when,
              saved,
              limits,
              checked_count("the path's capacity", path.capacity),
              {}};
}

}  // namespace odefuse::detail
