// The options that set step sizes, and the controllers that they make.
#pragma once

#include <cstdint>

#include "odefuse/control/fixed_controller.hpp"
#include "odefuse/control/pid_controller.hpp"
#include "odefuse/options/option_kinds.hpp"
#include "odefuse/options/optional_step.hpp"
#include "odefuse/options/tolerance.hpp"

namespace odefuse {

/// The gains of the step-size controller, in the convention of Soderlind and of diffrax. They must be finite.
struct Pid {
  double p = 0.2;   ///< proportional
  double i = 0.65;  ///< integral; it must be positive
  double d = 0;     ///< derivative
};

/// The `Adaptive::first_step` that the library chooses.
inline constexpr std::nullopt_t automatic = std::nullopt;

/// Steps under error control, which are the default. A step passes if the root mean square of error / (atol +
/// rtol |y|) is at most 1. Sizes are magnitudes, also backward in time.
///
/// The solve throws `std::invalid_argument` for a value outside the ranges below, or a size that is not
/// positive.
struct Adaptive {
  using OptionKind = detail::Kind::Steps;
  static constexpr bool copyable_on_gpu = true;

  double rtol = 1e-6;                          ///< below 1, and at least 4.5e-16, or 2.4e-7 in `float`
  Tolerance atol = 1e-9;                       ///< finite, and not negative
  detail::OptionalStep first_step = {};        ///< of each leg: a number, `automatic` or a `std::optional`
  std::int64_t max_steps = 1'000'000;          ///< attempts of a whole trajectory; at least 1
  double max_step = detail::infinity<double>;  ///< the longest step
  Pid pid = {};                                ///< the gains of the controller
};

/// Steps of one size, without error control. A step is shortened to end on t1, a cutoff, a jump or an action.
///
/// The solve throws `std::invalid_argument` unless both values are positive and finite.
struct Fixed {
  using OptionKind = detail::Kind::Steps;

  double step = 0;                         ///< a magnitude, also backward in time; it must be given
  std::int64_t max_steps = 1'000'000'000;  ///< of a whole trajectory
};

namespace detail {

template <class T, class Checks>
ODEFUSE_HD T checked_step(const char* name, double step, Checks& checks) {
  if (!(step >= static_cast<double>(tiny<T>) && step <= static_cast<double>(largest_finite<T>))) {
    checks.refuse(name, " = ", step,
                  " must be positive and finite; a step size is a magnitude, also backward in time");
  }
  return static_cast<T>(step);
}

template <class Checks>
ODEFUSE_HD std::int64_t checked_budget(std::int64_t max_steps, Checks& checks) {
  if (max_steps < 1) checks.refuse("max_steps = ", max_steps, " must be at least 1");
  return max_steps;
}

template <class T, int N, bool OwnTolerances, class Setup>
ODEFUSE_HD FixedController<T> make_controller(const Fixed& fixed, Setup& setup) {
  return {checked_step<T>("step", fixed.step, setup), checked_budget(fixed.max_steps, setup)};
}

template <class T, int N, bool OwnTolerances, class Setup>
ODEFUSE_DETAIL_COLD ODEFUSE_HD auto make_controller(const Adaptive& adaptive, Setup& setup) {
  constexpr bool single = sizeof(T) == 4;
  constexpr double finest = finest_rtol<T>;
  const auto [p, i, d] = adaptive.pid;
  if (!(adaptive.rtol >= 0 && adaptive.rtol < 1))
    setup.refuse("rtol = ", adaptive.rtol, " must be between ", +finest, " and 1");
  if (adaptive.rtol < finest) {
    setup.refuse("rtol = ", adaptive.rtol, " is finer than ", single ? "float" : "double",
                 " can resolve; use rtol >= ", +finest, single ? ", or double" : "");
  }
  if (!(i > 0 && isfinite(p + i + d)))
    setup.refuse("pid = {", p, ", ", i, ", ", d, "} must be finite, with i > 0");
  Vec<T, N> atols{};
  for (int c = 0, count = ToleranceAccess::fits(adaptive.atol, N, setup) ? N : 0; c < count; ++c) {
    const double atol = ToleranceAccess::at(adaptive.atol, c);
    if (!(atol >= 0 && isfinite(static_cast<T>(atol))))
      setup.refuse("atol = ", atol, " must be finite and not negative");
    atols[c] = max(static_cast<T>(atol), tiny<T>);
  }

  PidController<T, decltype(setup.keep_numbers("tolerances", atols)), OwnTolerances ? N : 0> controller{};
  controller.rtol = static_cast<T>(adaptive.rtol);
  controller.atols = setup.keep_numbers("tolerances", atols);
  controller.max_step = adaptive.max_step == infinity<double>
                            ? infinity<T>
                            : checked_step<T>("max_step", adaptive.max_step, setup);
  if (adaptive.first_step)
    controller.first_step =
        min(checked_step<T>("first_step", *adaptive.first_step, setup), controller.max_step);
  controller.max_steps = checked_budget(adaptive.max_steps, setup);
  controller.gain_now = static_cast<T>(p + i + d);
  controller.gain_last = static_cast<T>(-(p + 2 * d));
  controller.gain_older = static_cast<T>(d);
  return controller;
}

}  // namespace detail
}  // namespace odefuse
