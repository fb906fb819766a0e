// The probe is a directional derivative that the forward pass of a gradient carries. It is under error
// control, so the steps resolve the derivatives even where the solution is at rest, and the gradient times
// its direction must reproduce it. Entries of tables have a second one (system/entry_twins.hpp).
//
// In the first round it moves every y0 and p by about its own size. That says little of a parameter near 0,
// so a later round moves the faint parameters alone, and further.
#pragma once

#include "odefuse/adjoint/adjoint_state.hpp"
#include "odefuse/core/irregular.hpp"
#include "odefuse/integrate/driver.hpp"

namespace odefuse::detail {

/// A mismatch is the difference of the two derivatives along the probe, over the size of their terms.
struct ProbeTuning {
  static constexpr double most_mismatch = 1e3;          ///< in rtols, in a stiff leg
  static constexpr double most_explicit_mismatch = 10;  ///< in another, where it comes from rounding alone
  static constexpr double least_allowance = 16;         ///< for the mismatch, in root epsilons
  static constexpr double fixed_allowance = 1e-2;       ///< at fixed steps
  /// A parameter is faint if another round would move it this many times as far as any has.
  static constexpr double least_gain = 30;
  /// With a mismatch up to this, in rtols, a later round confirms the gradient and does not go back.
  static constexpr double confirming_mismatch = 3;
  static constexpr int most_rounds = 16;
};

/// The members of a team share out the inputs, and may change those in the `HaltMemory`.
template <class Input, class Team, class Body>
ODEFUSE_DETAIL_INLINE void each_input_shared(Body body) {
  Team::meet();
  each_shared<Team>(0, Input::count, body);
  Team::meet();
}

template <class Config, class Batch>
class Probe {
  using S = typename Config::Scalar;
  using T = typename Config::T;
  static constexpr int N = Config::N;
  static constexpr int P = Config::P;
  using Team = typename Config::Team;
  using State = VectorOf<T, N, Team>;
  using Input = Inputs<N, P>;
  static constexpr T near_underflow = tiny<T> / (epsilon<T> * epsilon<T>);

 public:
  /// The gradient times the direction, less the probe's own derivative of the loss.
  struct Comparison {
    T difference;
    T scale;  ///< the sum of the magnitudes of its terms, and of those with y for the probe
  };

  ODEFUSE_DETAIL_INLINE Probe(Driver<Config, Batch>& forward, const GradientProgress<S, N, P, Team>& progress)
      : forward_(forward), progress_(progress), memory_(*progress.memory) {}

  /// A state moves by its own size plus that below which atol governs it, so any tolerances of its own are
  /// chosen first.
  ODEFUSE_DETAIL_INLINE void aim_at_all() const {
    aim_parameters([&](int j) { return usable(abs(memory_.given.p[j])); });
    forward_.config.each_part([&]([[maybe_unused]] const auto& part) {
      if constexpr (requires { part.choose_tolerances(forward_, memory_.seeded); }) {
        each_input_shared<Input, Team>(
            [&](int n) { Input::of(memory_.seeded, n) = Input::of(memory_.given, n); });
        if (forward_.can_start(memory_.seeded)) (void)part.choose_tolerances(forward_, memory_.seeded);
      }
    });
    each_own<State>([&](int i) {
      memory_.direction.y0[i] =
          move(Input::first_state + i, usable(abs(memory_.given.y0[i]) + absolute_size(i)));
    });
  }

  /// The change of the loss that the tolerances are relative to, from the `Comparison` of the first round. It
  /// is 0 at fixed steps, which another round would only repeat.
  ODEFUSE_DETAIL_INLINE T scale_of_loss(const Comparison& first) const {
    T largest = 0;
    each_own<State>([&](int i) { largest = max(largest, absolute_size(i)); });
    team_max<Team>(largest);
    T cotangents = progress_.cotangent_scale;
    team_sum<Team>(cotangents);
    return largest == 0 ? 0 : first.scale + cotangents * largest;
  }

  /// A faint parameter moves by 1, or by so much as changes the loss by its `scale`, if that is less. Returns
  /// false if there is none.
  ODEFUSE_DETAIL_INLINE bool aim_at_faint(const Ivp<T, N, P>& gradient, T scale) const {
    return aim_parameters([&](int j) {
      const T slope = abs(gradient.p[j]);
      const T size = slope > scale ? scale / slope : 1;
      return slope > 0 && size > T(ProbeTuning::least_gain) * memory_.sizes[j] ? size : 0;
    });
  }

  ODEFUSE_DETAIL_INLINE Comparison compare(const Ivp<T, N, P>& gradient) const {
    Comparison found{-progress_.by_probe, progress_.probe_scale};
    // An unstable way back would raise its own allowance if these were in the scale.
    if (leads<Team>()) found.difference += memory_.by_excitations;
    each_input_shared<Input, Team>([&](int n) {
      const T term = Input::of(gradient, n) * Input::of(memory_.direction, n);
      found.difference += term;
      found.scale += abs(term);
    });
    team_sum<Team>(found.difference);
    team_sum<Team>(found.scale);
    return found;
  }

  /// For the gradient of the same round, which differs from the probe by rounding and by iteration errors.
  ODEFUSE_DETAIL_INLINE bool allows(const Comparison& found) const {
    T most = T(ProbeTuning::least_allowance) * root_epsilon<T>;
    each_rtol([&](T rtol, bool stiff) {
      const T rtols = stiff ? T(ProbeTuning::most_mismatch) : T(ProbeTuning::most_explicit_mismatch);
      most = max(most, rtol > 0 ? rtols * rtol : T(ProbeTuning::fixed_allowance));
    });
    return abs(found.difference) <= most * found.scale + near_underflow;
  }

  /// For the gradient of the rounds before, which had other steps.
  ODEFUSE_DETAIL_INLINE bool confirms(const Comparison& found) const {
    T most = 0;
    each_rtol([&](T rtol, bool /*stiff*/) { most = max(most, T(ProbeTuning::confirming_mismatch) * rtol); });
    return abs(found.difference) <= most * found.scale && isfinite(found.scale);
  }

 private:
  /// A size of 0 counts as 1.
  ODEFUSE_DETAIL_INLINE static T usable(T size) { return size >= near_underflow ? size : 1; }

  /// Moves each parameter by about `size(j)` if that is finite, and nothing else. Returns whether any moves.
  template <class Size>
  ODEFUSE_DETAIL_INLINE bool aim_parameters(Size size) const {
    bool moves = false;
    each_input_shared<Input, Team>([&](int n) {
      const int j = n - Input::first_parameter;
      const T own = j < 0 ? 0 : size(j);
      if (own > 0) memory_.sizes[j] = own;
      Input::of(memory_.direction, n) = own > 0 && isfinite(own) ? move(n, own) : 0;
      moves = moves || own > 0;
    });
    team_any<Team>(moves);
    return moves;
  }

  /// From 0.5 to 1 times `size`, to either side.
  ODEFUSE_DETAIL_INLINE static T move(int n, T size) {
    const T spread = irregular<T>(n - Input::first_state);
    return size * ((spread + copysign(T(1), spread)) / 2);
  }

  /// Calls `body(rtol, stiff)` for each leg, with 0 for one of fixed steps.
  template <class Body>
  ODEFUSE_DETAIL_INLINE void each_rtol(Body body) const {
    detail::any_leg(forward_.config.solver, [&]<class Leg>([[maybe_unused]] const Leg& leg) {
      if constexpr (Leg::Controller::adaptive) {
        body(forward_.get(leg.controller.tolerances(forward_.batch).rtol), bool{Leg::Method::stiff});
      } else {
        body(T(0), bool{Leg::Method::stiff});
      }
      return false;
    });
  }

  /// atol / rtol of the first adaptive leg, or 0.
  ODEFUSE_DETAIL_INLINE T absolute_size(int i) const {
    T size = 0;
    detail::any_leg(forward_.config.solver, [&]<class Leg>([[maybe_unused]] const Leg& leg) {
      if constexpr (Leg::Controller::adaptive) {
        const auto& tolerances = leg.controller.tolerances(forward_.batch);
        size = forward_.get(tolerances.atol(i)) / forward_.get(tolerances.rtol);
      }
      return Leg::Controller::adaptive;
    });
    return size;
  }

  Driver<Config, Batch>& forward_;
  const GradientProgress<S, N, P, Team>& progress_;
  HaltMemory<S, N, P>& memory_;
};

}  // namespace odefuse::detail
