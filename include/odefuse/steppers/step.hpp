// What every stepper shares: its view of a trajectory, and the outcome of an attempt. integrate/concepts.hpp
// says what a stepper provides.
#pragma once

#include "odefuse/control/norm.hpp"
#include "odefuse/core/arena.hpp"
#include "odefuse/state/lane_state.hpp"
#include "odefuse/steppers/assumptions.hpp"
#include "odefuse/steppers/interpolant.hpp"
#include "odefuse/steppers/stage_times.hpp"
#include "odefuse/system/mass_matrix.hpp"

namespace odefuse::detail {

/// All that a stepper sees of its lanes. `Own` is what its method keeps from step to step.
template <class State, int P, class Own, class S = typename State::value_type>
struct StepperView {
  const State& y;
  const State& f;
  const Vec<S, P>& p;
  WorkCounts<ValueOf<S>>& work;
  Own& own;
};

/// The state of a method that keeps nothing.
struct Stateless {
  auto fields(auto visit) { return visit(); }
  ODEFUSE_DETAIL_INLINE void reset(int /*lane*/, const auto& /*info*/) {}
};

template <class System, class Value>
struct Step {
  using V = Value;
  using T = RealOf<V>;
  using S = Over<typename System::Scalar, V>;
  using Mask = MaskOf<V>;
  using State = typename System::template Vector<S>;

  static constexpr int kept_stages = 0;                ///< by reverse mode, which reads them as `stage(j, i)`
  static constexpr bool estimates_with_f_new = false;  ///< so that the error is not finite unless that is

  State y_new;
  State f_new;           ///< the slope y' there
  V error_norm_squared;  ///< the squared norm of the estimate; NaN if the attempt failed outright
  Mask solved;           ///< false where an implicit stage was not solved
  Mask retry;            ///< where that may go better at the same step size
  Mask doubtful;         ///< where the estimate alone is not to be trusted, if the method `doubts_steps`
  typename System::Signs signs;

  ODEFUSE_DETAIL_INLINE explicit Step(const System& system) : signs(system.signs) {}
};

inline constexpr std::size_t most_team_stage_bytes = 256;

/// The stages of a step. A team's registers have room for them only if they are few, and it needs no matrix.
template <class Method, class System, class V, int Stride, class State = typename Step<System, V>::State>
using StagesOf =
    Rows<State, Method::stages,
         System::small && (!is_team<typename System::Team> ||
                           (!Method::stiff && Method::stages * sizeof(State) <= most_team_stage_bytes)),
         Stride>;

/// What a method that is given by a tableau has in common with the others.
template <const auto& Given>
struct TableauMethod {
  static constexpr auto tableau = Given;
  static constexpr int stages = tableau.stages;
  static constexpr int dense_terms = tableau.dense_terms;
  static constexpr int step_stages = tableau.step_stages;
  static constexpr int error_order = tableau.error_order;
  static constexpr bool stochastic = false;
  static constexpr bool doubts_steps = false;
  static constexpr bool iterates = false;
  static constexpr DistinctNodes<stages> distinct_nodes{tableau.c, step_stages};
  static constexpr int stage_times = distinct_nodes.count;  ///< that a step tells `System::foresee` of
  static constexpr bool estimates_error = [] {
    bool found = false;
    for (const double weight : Given.error) found = found || weight != 0;
    return found;
  }();
  template <int Stage>
  static constexpr bool interpolates_with = DenseRow<TableauMethod, Stage>::used;
};

}  // namespace odefuse::detail
