// Checks the options that decide a trajectory's steps, and turns them into an `Integrator`.
//
// It runs on the host for a `Plan`, and in the caller's thread or kernel for `solve_inline`. What differs is
// behind a `Setup`, which has
//   for_gpu, Team                 to say where the integrator will run, and on how many threads,
//   refuse(message parts...)      to report a bad option,
//   hold(functor)                 to vet and keep a functor of the user's,
//   keep_numbers(purpose, vec)    to keep a `Vec` where trajectories can read it,
//   keep_tstops<T>(name, times)   the same for a number or a range of them, which it checks,
//   full_mass<T>(matrix)          to analyse a mass matrix that is given by rows,
//   sparse_plan<I, Method>(f, mass)     to analyse a right-hand side, and
//   own_sparse_plan<I>(jacobian, mass)  to analyse the pattern that came with one.
#pragma once

#include "odefuse/adjoint/halt_recorder.hpp"
#include "odefuse/adjoint/stiff_damping.hpp"
#include "odefuse/constraints/algebraic_restarts.hpp"
#include "odefuse/constraints/chattering.hpp"
#include "odefuse/events/tstops.hpp"
#include "odefuse/sensitivity/coincidences.hpp"
#include "odefuse/sensitivity/jumps.hpp"
#include "odefuse/sensitivity/time_sensitivity.hpp"
#include "odefuse/solve/make_constraints.hpp"
#include "odefuse/solve/make_solver.hpp"

namespace odefuse::detail {

inline constexpr int max_conditions = 24;  ///< a float holds a bit for each
inline constexpr std::int64_t max_count = 1'000'000'000;

template <class Checks>
ODEFUSE_HD std::int32_t checked_count(const char* name, std::int64_t count, Checks& checks) {
  if (count < 0 || count > max_count)
    checks.refuse(name, " = ", count, " must be between 0 and ", +max_count);
  return static_cast<std::int32_t>(count);
}

/// Actions that are not functors stay as they are.
template <class I, class Action, class Setup>
ODEFUSE_HD auto make_action(const Action& action, [[maybe_unused]] Setup& setup) {
  if constexpr (std::is_same_v<Action, Stop> || std::is_same_v<Action, Nothing>) {
    return action;
  } else {
    static_assert(std::is_invocable_v<const Action&, const ScalarOf<I>&,
                                      Uncopyable<ScalarOf<I>, IvpShape<I>::states>&, const decltype(I::p)&>,
                  "odefuse: an action must be odefuse::stop, or callable as action(t, y, p) const with y "
                  "taken by reference");
    return setup.hold(action);
  }
}

template <class I, class Times, class Setup>
ODEFUSE_HD auto make_times([[maybe_unused]] const char* name, const Times& times, Setup& setup) {
  if constexpr (Arithmetic<Times> || NumberRange<const Times>) {
    return setup.template keep_tstops<RealOf<ScalarOf<I>>>(name, times);
  } else {
    static_assert(std::is_invocable_v<const Times&, const I&>,
                  "odefuse: times must be a range of numbers, or callable as times(ivp) const");
    return setup.hold(times);
  }
}

template <class I, class Setup, class Option>
ODEFUSE_HD auto make_tstops([[maybe_unused]] Setup& setup, [[maybe_unused]] const Option& option) {
  if constexpr (OfAnyKind<Option, Kind::Jumps, Kind::TimedAction>) {
    static_assert(!std::is_same_v<decltype(option.action), Stop>, "odefuse: to stop at a given time, set t1");
    auto times = make_times<I>(OfKind<Option, Kind::Jumps> ? "jumps_at" : "action_at", option.times, setup);
    auto action = make_action<I>(option.action, setup);
    return tuple_of(Tstops<I, typename Setup::Team, decltype(times), decltype(action)>{{}, times, action});
  } else {
    return Tuple<>{};
  }
}

template <class I, class Setup, class Option>
ODEFUSE_HD auto make_event([[maybe_unused]] Setup& setup, [[maybe_unused]] const Option& option) {
  if constexpr (OfKind<Option, Kind::Event>) {
    return tuple_of(
        make_condition<I>(option.test, make_action<I>(option.action, setup), option.crossing, setup));
  } else {
    return Tuple<>{};
  }
}

template <bool Wanted, class X>
ODEFUSE_HD auto part_if([[maybe_unused]] const X& part) {
  if constexpr (Wanted) {
    return tuple_of(part);
  } else {
    return Tuple<>{};
  }
}

template <class I, class... Each>
ODEFUSE_HD auto make_events([[maybe_unused]] const Tuple<Each...>& conditions,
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
ODEFUSE_HD Integrator<I, Tree, Parts...> integrator_of(const Tree& tree, const Tuple<Parts...>& parts) {
  return {tree, parts};
}

/// Parts are called in this order. Those that move the state come before those that read it.
template <class I, class F, class Spec, class Setup, class... Options>
ODEFUSE_DETAIL_COLD ODEFUSE_HD auto make_integrator(const F& f, const Spec& spec, Setup& setup,
                                                    const Options&... options) {
  const Adaptive adaptive;
  const auto& steps = find_option<Kind::Steps>(options..., adaptive);
  const EventOptions limits = find_option<Kind::EventLimits>(options..., EventOptions{});
  checked_count("max_events", limits.max_events, setup);
  checked_count("log_capacity", limits.log_capacity, setup);
  if (limits.samples < 1 || limits.samples > 1'000'000)
    setup.refuse("samples = ", limits.samples, " must be between 1 and 1000000");

  auto signs = make_signs<IvpShape<I>::states>(setup, options...);
  const auto solver =
      SolverMaker<I, F, std::remove_cvref_t<decltype(steps)>, decltype(signs),
                  (count_of_kind<Kind::Tolerances, Options...> > 0), Setup>(f, steps, signs, setup)
          .template make<0>(spec);
  using Tree = decltype(solver.tree);
  constexpr int legs = Tree::legs;
  static_assert(legs <= max_legs, "odefuse: a solver has at most 32 legs");
  const auto events = make_events<I>(join_all(make_event<I>(setup, options)..., solver.triggers), limits);
  const auto halting =
      join_all(part_if<(legs > 1)>(LegSelection<I, legs - 1>{}), make_tstops<I>(setup, options)..., events);
  constexpr bool dual = derivatives_of<ScalarOf<I>> > 0;
  constexpr bool reverse = count_of_kind<Kind::Cotangent, Options...> > 0;
  return integrator_of<I>(
      solver.tree,
      join_all(
          halting,
          part_if<(dual && !reverse && decltype(halting)::size > 0)>(Coincidences<I, typename Setup::Team>{}),
          part_if<reverse>(HaltRecorder<I>{}), part_if<dual>(TimeSensitivity<I>{}), part_for(signs),
          make_row_landing(solver.tree, options...), make_step_limits<I>(setup, options...),
          make_tolerance_choice<I>(steps, setup, options...),
          make_step_choice<std::remove_cvref_t<decltype(steps)>>(setup, options...),
          part_if<Tree::adaptive>(StiffnessTest<reverse>{}),
          part_if<(Tree::adaptive && reverse)>(StiffDamping{}),
          part_if<Tree::adaptive>(ChatterTest<(decltype(events)::size > 0)>{}), solver.rules,
          part_if<Tree::has_mass>(AlgebraicRestarts<ScalarOf<I>>{})));
}

}  // namespace odefuse::detail
