// How a trajectory ended, and what it cost.
#pragma once

#include <cstdint>

#include "odefuse/core/config.hpp"

namespace odefuse {

/// How a trajectory ended. The first two count as ok.
enum class Status : std::uint8_t {
  success,          ///< it reached t1
  stopped,          ///< an event stopped it
  invalid_input,    ///< its span, state, times, tolerances or step limits are unusable
  non_finite,       ///< the right-hand side or an event condition gave NaN or infinity
  step_too_small,   ///< the step fell below the resolution of time
  max_steps,        ///< it used up its `max_steps` attempts
  too_many_events,  ///< events piled up at one time, or passed `EventOptions::max_events`
  no_convergence,   ///< an implicit step of fixed size could not be solved
  log_full,         ///< the event log or the path reached its capacity
  chattering,       ///< the right-hand side jumps back and forth, and `max_steps` would not suffice
  inconsistent,     ///< the algebraic equations could not be solved at the start or after an action
  high_index,       ///< the algebraic equations do not determine their states
  no_gradient,      ///< the loss has none here, or reverse mode could not confirm it
  not_run = 255,    ///< the solve was cancelled first, or a functor threw in `advance`
};

/// The work done for a trajectory, or for one leg of it.
template <class T>
struct Stats {
  std::int64_t accepted = 0;        ///< steps
  std::int64_t rejected = 0;        ///< attempts at a step that failed
  std::int64_t rhs_calls = 0;       ///< calls of the right-hand side, without those for Jacobians
  std::int64_t factorisations = 0;  ///< LU decompositions
  std::int32_t events = 0;          ///< events that fired
  std::int32_t switches = 0;        ///< changes of leg
  T t_end{};                        ///< the time that it reached
};

/// The name of a status, such as "max_steps".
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

inline constexpr Status last_failure = Status::no_gradient;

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
