// What to try for each way in which a trajectory can fail.
#pragma once

#include <cstdint>
#include <string>

#include "odefuse/results/storage.hpp"

namespace odefuse::detail {

/// One trajectory that a summary names.
struct NamedTrajectory {
  std::uint64_t index;
  double t;
  Status status;
  int leg;
  int stability_limited_leg;
  bool reached_zero;
};

/// For the explicit leg `leg`: a stiff leg beside it should take more of the span.
inline const char* stiff_cure(const OutputShape& shape, int leg) {
  if (shape.automatic_legs[leg]) return "use the stiff method alone";
  const bool before = leg > 0 && shape.stiff_legs[leg - 1];
  const bool after = leg + 1 < max_legs && shape.stiff_legs[leg + 1];
  return before && after ? "move its first cutoff later or its second earlier"
         : before        ? "move the cutoff later"
         : after         ? "move the cutoff earlier"
                         : "use Rodas5P or Kvaerno5";
}

inline const char* sign_cure(const NamedTrajectory& failure, const OutputShape& shape) {
  const bool numerical = failure.status == Status::non_finite || failure.status == Status::step_too_small ||
                         failure.status == Status::max_steps || failure.status == Status::no_convergence;
  if (!failure.reached_zero || !numerical) return "";
  return shape.constrained ? "the equations may push a non_negative state below zero there; if not, "
                           : "a state has fallen to zero or below, and if it must not, add "
                             "of::non_negative(); if it may, ";
}

ODEFUSE_DETAIL_COLD inline std::string cure(const NamedTrajectory& failure, const OutputShape& shape) {
  const std::string or_stiff =
      shape.stiff_legs[failure.leg] ? "" : concat("; if it is stiff there, ", stiff_cure(shape, failure.leg));
  switch (failure.status) {
    case Status::invalid_input:
      return "t0, t1 and y0 must be finite (t1 may be infinite with a stopping event), cutoffs and jumps "
             "must not be NaN, and a save grid must be monotonic" +
             std::string(shape.constrained
                             ? "; with non_negative, neither y0 nor an action may make a state negative"
                             : "");
    case Status::non_finite:
      return "look for a NaN parameter, a function outside its domain, a solution that blows up, a fixed "
             "step that is too long, or an endless span whose event never comes";
    case Status::step_too_small:
      return "the solution may blow up there, or jump where jumps_at does not say so" + or_stiff;
    case Status::max_steps:
      return "raise max_steps or loosen the tolerances" + or_stiff;
    case Status::too_many_events:
      return "events may pile up there; if not, raise EventOptions::max_events";
    case Status::chattering:
      return "the right-hand side jumps at a level of the state and pushes it back from both sides, as dry "
             "friction does; smooth the jump, or let events switch between sliding and sticking";
    case Status::inconsistent:
      return "Newton's method found no solution of the algebraic equations; they may have none there, or "
             "need a better guess in y0 or from the action";
    case Status::high_index:
      return "the algebraic equations do not determine the algebraic states, so the index is above 1; "
             "differentiate the constraints until they do";
    case Status::no_gradient:
      return "times that move differently may coincide, which leaves only the one-sided derivatives of Dual; "
             "or the steps could not resolve the derivative by a parameter near 0, so raise max_steps or "
             "take that constant out of p; if neither, look for a wrong Jacobian of your own, or a functor "
             "that changes between calls";
    case Status::no_convergence:
      return "use a shorter fixed step, or Adaptive";
    default:
      return "raise EventOptions::log_capacity, or the capacity of save_steps or save_dense";
  }
}

}  // namespace odefuse::detail
