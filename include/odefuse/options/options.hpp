// The options for saving, tstops, events, constraints on steps and states, and lanes.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "odefuse/constraints/row_landing.hpp"
#include "odefuse/constraints/step_limit.hpp"
#include "odefuse/core/move_into.hpp"
#include "odefuse/events/conditions.hpp"
#include "odefuse/host/memory_range.hpp"
#include "odefuse/options/step_options.hpp"
#include "odefuse/output/columns.hpp"
#include "odefuse/output/slots.hpp"
#include "odefuse/system/signs.hpp"

namespace odefuse {
namespace detail {

template <class K, class Value>
struct Setting {
  using OptionKind = K;
  Value value;
};

template <class K, class Times, class Action>
struct StopsOption {
  using OptionKind = K;
  Times times;
  Action action;
};

template <class Test, class Action>
struct EventOption {
  using OptionKind = Kind::Event;
  Test test;
  Action action;
  Crossing crossing;
};

template <class Grid>
struct GridOption {
  Grid time;
  std::int64_t count;
};

template <PathKind Path>
struct PathOption {
  using OptionKind = Kind::Path;
  static constexpr PathKind kind = Path;
  std::int64_t capacity = 0;
};

struct SignsOption {
  using OptionKind = Kind::Signs;
  bool all = false;
  NonNegative<max_states> listed = {};
  std::int64_t lowest = 0;  ///< of the indices that were listed
  std::int64_t highest = 0;

  ODEFUSE_HD void add(std::int64_t index) {
    lowest = min(lowest, index);
    highest = max(highest, index);
    if (index >= 0 && index < max_states) listed.add(static_cast<int>(index));
  }
};

template <>
struct KindOf<EventOptions> {
  using Type = Kind::EventLimits;
};

/// A range of times is copied to a vector, unless it is a `Vec`. That, a number and a functor of the `Ivp`
/// stay as they are, so that a kernel can use them.
template <class Times>
concept CopiedTimes = NumberRange<Times> && !is_vec<std::remove_cvref_t<Times>>;
template <class Times>
concept KeptTimes =
    !CopiedTimes<Times> && !(std::is_pointer_v<Times> && Arithmetic<std::remove_pointer_t<Times>>);

}  // namespace detail

/// One slot: the end state if the trajectory is ok, and NaN if it failed. The default.
inline constexpr detail::Setting<detail::Kind::SaveTimes, detail::Nothing> save_final{};

/// One slot for each of `times`, which must be monotonic.
template <detail::NumberRange Range = std::initializer_list<double>>
detail::Setting<detail::Kind::SaveTimes, std::vector<double>> save_at(Range&& times) {
  return {detail::copy_numbers(times)};
}

/// `count` slots, at times of each trajectory's own: slot `j` is at `time(ivp, j)`.
template <class Grid>
detail::Setting<detail::Kind::SaveTimes, detail::GridOption<Grid>> save_at(std::int64_t count, Grid time) {
  return {{std::move(time), count}};
}

/// Slots hold these components only.
template <int... Index>
  requires(sizeof...(Index) > 0)
inline constexpr detail::Setting<detail::Kind::SaveProjection, detail::Components<Index...>>
    save_components{};

/// Slots hold `function(t, y, p)`, a number or a `Vec`, in place of the state.
template <class Function>
detail::Setting<detail::Kind::SaveProjection, Function> save_values(Function function) {
  return {std::move(function)};
}

/// Also keeps every step, in `result.path(i)`. Without a `capacity` (CPU only) it takes what the steps need.
inline detail::PathOption<detail::PathKind::steps> save_steps(std::int64_t capacity = 0) {
  return {capacity};
}

/// Like `save_steps`, with the interpolants too, so that `result.path(i)(t)` is the solution at any time.
inline detail::PathOption<detail::PathKind::dense> save_dense(std::int64_t capacity = 0) {
  return {capacity};
}

/// Writes the slots to the caller's own buffer: a contiguous range, or on a GPU a `thrust::device_vector`.
template <detail::MemoryRange Buffer>
auto into(Buffer& buffer) {
  return detail::Setting<detail::Kind::Destination, decltype(detail::locate(buffer))>{detail::locate(buffer)};
}

/// Times at which the right-hand side jumps: numbers, or a functor of the `Ivp` that returns one or a `Vec`.
template <detail::KeptTimes Times>
ODEFUSE_HD auto jumps_at(Times times) {
  detail::Nothing none;
  return detail::move_into<detail::StopsOption<detail::Kind::Jumps, Times, detail::Nothing>>(times, none);
}

template <detail::CopiedTimes Times = std::initializer_list<double>>
auto jumps_at(Times&& times) {
  return detail::StopsOption<detail::Kind::Jumps, std::vector<double>, detail::Nothing>{
      detail::copy_numbers(times), {}};
}

/// Lets `action(t, y, p)` change `y` at each of `times`, which are given as for `jumps_at`.
template <detail::KeptTimes Times, class Action>
ODEFUSE_HD auto action_at(Times times, Action action) {
  return detail::move_into<detail::StopsOption<detail::Kind::TimedAction, Times, Action>>(times, action);
}

template <detail::CopiedTimes Times = std::initializer_list<double>, class Action>
auto action_at(Times&& times, Action action) {
  return detail::StopsOption<detail::Kind::TimedAction, std::vector<double>, Action>{
      detail::copy_numbers(times), std::move(action)};
}

/// The action that ends a trajectory.
inline constexpr detail::Stop stop{};

/// Takes `action(t, y, p)` where `condition(t, y, p)` crosses zero or, if it is a comparison, becomes true.
template <class Test, class Action>
ODEFUSE_HD auto event(Test condition, Action action, Crossing crossing = Crossing::any) {
  return detail::move_into<detail::EventOption<Test, Action>>(condition, action, crossing);
}

/// Keeps every state from becoming negative, by shortening steps.
ODEFUSE_HD inline detail::SignsOption non_negative() { return {true}; }

/// The same for the states with these indices.
ODEFUSE_HD inline detail::SignsOption non_negative(std::initializer_list<int> states) {
  detail::SignsOption option;
  for (const int index : states) option.add(index);
  return option;
}

template <detail::NumberRange Range>
  requires std::is_integral_v<std::remove_cvref_t<decltype(*std::begin(std::declval<const Range&>()))>>
detail::SignsOption non_negative(const Range& states) {
  detail::SignsOption option;
  for (const auto index : states) option.add(static_cast<std::int64_t>(index));
  return option;
}

/// The rows of tables that are read at t on which adaptive steps land. The default is `TableRows::rough`.
ODEFUSE_HD inline detail::Setting<detail::Kind::Landing, TableRows> land_on(TableRows rows) { return {rows}; }

/// Limits adaptive steps over parts of the span. `limits` is a `StepLimit`, a `Vec` of them, or a functor of
/// the `Ivp` that returns either.
template <class Limits = StepLimit>
ODEFUSE_HD auto limit_step(Limits limits) {
  return detail::move_into<detail::Setting<detail::Kind::StepLimits, Limits>>(limits);
}

/// Gives each trajectory its own tolerances, in every adaptive leg: `choose(ivp, tolerances)` changes a
/// `Tolerances<N>` that starts as the solve's `Adaptive`, with weights of 1.
template <class Choose>
ODEFUSE_HD auto own_tolerances(Choose choose) {
  return detail::move_into<detail::Setting<detail::Kind::Tolerances, Choose>>(choose);
}

/// Solves on plain numbers, not on SIMD packs: faster for a single trajectory, and with other bits.
inline constexpr detail::Setting<detail::Kind::Lanes, detail::Nothing> one_lane{};

}  // namespace odefuse
