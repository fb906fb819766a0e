// How a trajectory ended, and what it cost.
#pragma once

#include <cstdint>

#include "odefuse/core/config.hpp"

namespace odefuse {

enum class Status : std::uint8_t {
  success,
  stopped,         ///< by an event; counts as ok
  invalid_input,   ///< the span, the initial state, a cutoff or one of the trajectory's own times is unusable
  non_finite,      ///< the right-hand side or an event condition gave NaN or infinity
  step_too_small,  ///< the step fell below the resolution of time
  max_steps,       ///< the step budget ran out
  too_many_events,  ///< events piled up, or passed their cap
  no_convergence,   ///< an implicit step of fixed size could not be solved
  log_full,         ///< the event log or the step record reached its capacity
  chattering,       ///< the right-hand side jumps back and forth, and the budget would not suffice
  inconsistent,     ///< the algebraic equations could not be solved at the start or after an action
  high_index,       ///< they do not determine the algebraic states, so the index is above 1
  no_gradient,      ///< the loss has none here, or reverse mode could not confirm it
  not_run = 255,    ///< the solve was cancelled first
};

/// The work done for a trajectory, or for one leg of it.
template <class T>
struct Stats {
  std::int64_t accepted = 0;
  std::int64_t rejected = 0;
  std::int64_t rhs_calls = 0;  ///< not counting those that build a Jacobian
  std::int64_t factorisations = 0;
  std::int32_t events = 0;
  std::int32_t switches = 0;  ///< changes of leg
  T t_end{};
};

constexpr const char* to_string(Status status) {
  switch (status) {
    case Status::success:
      return "success";
    case Status::stopped:
      return "stopped";
    case Status::invalid_input:
      return "invalid_input";
    case Status::non_finite:
      return "non_finite";
    case Status::step_too_small:
      return "step_too_small";
    case Status::max_steps:
      return "max_steps";
    case Status::too_many_events:
      return "too_many_events";
    case Status::no_convergence:
      return "no_convergence";
    case Status::log_full:
      return "log_full";
    case Status::chattering:
      return "chattering";
    case Status::inconsistent:
      return "inconsistent";
    case Status::high_index:
      return "high_index";
    case Status::no_gradient:
      return "no_gradient";
    case Status::not_run:
      break;
  }
  return "not_run";
}

namespace detail {

ODEFUSE_DETAIL_INLINE constexpr bool is_ok(Status status) {
  return status == Status::success || status == Status::stopped;
}

/// Output is written member by member: nvcc copies a struct that has padding one byte at a time.
template <class S>
ODEFUSE_DETAIL_INLINE void store(Stats<S>& to, const Stats<S>& from) {
  to.accepted = from.accepted;
  to.rejected = from.rejected;
  to.rhs_calls = from.rhs_calls;
  to.factorisations = from.factorisations;
  to.events = from.events;
  to.switches = from.switches;
  to.t_end = from.t_end;
}

}  // namespace detail
}  // namespace odefuse
