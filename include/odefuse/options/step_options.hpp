// The options that set step sizes, and their checked forms.
#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

#include "odefuse/control/fixed_controller.hpp"
#include "odefuse/control/pid_controller.hpp"
#include "odefuse/host/errors.hpp"
#include "odefuse/options/option_kinds.hpp"

namespace odefuse {
namespace detail {

template <class Range>
concept NumberRange = requires(Range& range) {
  std::end(range);
  requires Arithmetic<std::remove_cvref_t<decltype(*std::begin(range))>>;
};

template <NumberRange Range>
std::vector<double> copy_numbers(Range&& range) {
  std::vector<double> numbers;
  if constexpr (requires { std::size(range); }) numbers.reserve(std::size(range));
  for (const auto& number : range) numbers.push_back(static_cast<double>(number));
  return numbers;
}

}  // namespace detail

/// One absolute tolerance for all components, or a list with one for each.
class Tolerance {
 public:
  template <detail::Arithmetic X>
  Tolerance(X value) : values_{static_cast<double>(value)}, shared_(true) {}
  Tolerance(std::initializer_list<double> values) : values_(values) {}
  template <detail::NumberRange Range>
  Tolerance(const Range& values) : values_(detail::copy_numbers(values)) {}

  /// The tolerance of each of `n` components.
  ODEFUSE_DETAIL_COLD std::vector<double> for_components(std::size_t n) const {
    if (shared_) return std::vector<double>(n, values_[0]);
    if (values_.size() != n) {
      detail::throw_invalid_argument("atol lists ", values_.size(), " values and the system has ", n,
                                     " states; give one number, or one for each state");
    }
    return values_;
  }

 private:
  std::vector<double> values_;
  bool shared_ = false;
};

/// The gains of the step-size controller, in the convention of Soderlind and of diffrax.
struct Pid {
  double p = 0.2;
  double i = 0.65;
  double d = 0;
};

inline constexpr std::nullopt_t automatic = std::nullopt;

/// Steps under error control. Sizes are magnitudes.
struct Adaptive {
  using OptionKind = detail::Kind::Steps;

  double rtol = 1e-6;
  Tolerance atol = 1e-9;
  std::optional<double> first_step = automatic;
  std::int64_t max_steps = 1'000'000;  ///< attempts, for the whole trajectory
  double max_step = detail::infinity<double>;
  Pid pid = {};
};

/// Steps of one size, but for the last before each tstop.
struct Fixed {
  using OptionKind = detail::Kind::Steps;

  double step = 0;
  std::int64_t max_steps = 1'000'000'000;
};

namespace detail {

template <class T>
T checked_step(const char* name, double step) {
  if (!(step >= static_cast<double>(tiny<T>) && step <= static_cast<double>(std::numeric_limits<T>::max()))) {
    throw_invalid_argument(name, " = ", step,
                           " must be positive and finite; a step size is a magnitude, also backward in time");
  }
  return static_cast<T>(step);
}

inline std::int64_t checked_budget(std::int64_t max_steps) {
  if (max_steps < 1) throw_invalid_argument("max_steps = ", max_steps, " must be at least 1");
  return max_steps;
}

template <class T, int N, class Executor>
FixedController<T> make_controller(const Fixed& fixed, Executor& /*executor*/) {
  return {checked_step<T>("step", fixed.step), checked_budget(fixed.max_steps)};
}

template <class T, int N, class Executor>
ODEFUSE_DETAIL_COLD auto make_controller(const Adaptive& adaptive, [[maybe_unused]] Executor& executor) {
  constexpr bool single = sizeof(T) == 4;
  constexpr double finest = single ? 2.4e-7 : 4.5e-16;
  const auto [p, i, d] = adaptive.pid;
  if (!(adaptive.rtol >= 0 && adaptive.rtol < 1))
    throw_invalid_argument("rtol = ", adaptive.rtol, " must be between ", finest, " and 1");
  if (adaptive.rtol < finest) {
    throw_invalid_argument("rtol = ", adaptive.rtol, " is finer than ", single ? "float" : "double",
                           " can resolve; use rtol >= ", finest, single ? ", or double" : "");
  }
  if (!(i > 0 && std::isfinite(p + i + d)))
    throw_invalid_argument("pid = {", p, ", ", i, ", ", d, "} must be finite, with i > 0");
  std::vector<T> atols;
  for (const double atol : adaptive.atol.for_components(N)) {
    if (!(atol >= 0 && std::isfinite(static_cast<T>(atol))))
      throw_invalid_argument("atol = ", atol, " must be finite and not negative");
    atols.push_back(max(static_cast<T>(atol), tiny<T>));
  }

  PidController<T, std::conditional_t<N <= 16, Vec<T, N>, const T*>> controller{};
  controller.rtol = static_cast<T>(adaptive.rtol);
  if constexpr (N <= 16) {
    for (int c = 0; c < N; ++c) controller.atols[c] = atols[c];
  } else {
    controller.atols = executor.upload("tolerances", std::move(atols));
  }
  controller.max_step =
      adaptive.max_step == infinity<double> ? infinity<T> : checked_step<T>("max_step", adaptive.max_step);
  if (adaptive.first_step)
    controller.first_step = min(checked_step<T>("first_step", *adaptive.first_step), controller.max_step);
  controller.max_steps = checked_budget(adaptive.max_steps);
  controller.gain_now = static_cast<T>(p + i + d);
  controller.gain_last = static_cast<T>(-(p + 2 * d));
  controller.gain_older = static_cast<T>(d);
  return controller;
}

}  // namespace detail
}  // namespace odefuse
