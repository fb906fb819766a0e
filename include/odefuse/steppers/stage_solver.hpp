// Solves the implicit stages of one step, y = known + f(t, y) / shift, by the simplified Newton method.
//
// One factorisation serves all stages. Its Jacobian is taken afresh for every step, at the first stage: a new
// step size needs a new factorisation anyway, and that costs more. Within a step it is taken again wherever
// the iteration would need more than two further corrections.
//
// Derivatives follow once the values have converged, when their equations are linear and have the same
// Jacobian. This is the staggered corrector of Feehery, Tolsma and Barton 1997, Appl. Numer. Math. 25, 41.
#pragma once

#include "odefuse/control/step_control.hpp"
#include "odefuse/steppers/newton.hpp"
#include "odefuse/system/step_matrix.hpp"

namespace odefuse::detail {

template <class System, class Control, class Crew, class Matrix, class V>
class StageSolver {
  using T = RealOf<V>;
  using S = Over<typename System::Scalar, V>;
  using Mask = MaskOf<V>;
  using Monitor = NewtonMonitor<V, Control::adaptive>;
  static constexpr int N = System::N;
  using State = Vec<S, N>;

 public:
  Mask solved;                 ///< the lanes in which every stage has been solved
  Mask retry = no_lanes<V>();  ///< those that failed on a bad pivot

  ODEFUSE_DETAIL_INLINE StageSolver(const System& system, const Control& control, Crew& lanes, Matrix& matrix,
                                    const MaskOf<V>& active, const V& t, const V& shift)
      : solved(active),
        system_(system),
        control_(control),
        lanes_(lanes),
        matrix_(matrix),
        active_(active),
        shift_(shift),
        stale_(active),
        t_(t),
        y_(lanes.y) {}

  /// Starts from the guess in `y`.
  ODEFUSE_DETAIL_INLINE void solve(const V& t, const State& known, State& y) {
    Monitor values(solved, control_.rtol, 1);
    iterate<0, 1>(values, t, known, y);
    if constexpr (derivatives_of<S> > 0) {
      Monitor derivatives(solved, control_.rtol, foreseen_rate(values.worst_rate));
      iterate<1, derivatives_of<S>>(derivatives, t, known, y);
      // The first stage, which is where the Jacobian was taken, says nothing of the others.
      if (!first_stage_) derivative_rate_ = max(derivative_rate_, derivatives.worst_rate);
      first_stage_ = false;
    }
  }

 private:
  /// A bound on the rate at which the derivatives will converge, which often spares them a second correction.
  /// It takes two measurements: the values' at this stage sees the Jacobian change, and their own at earlier
  /// stages sees directions in which the values do not move.
  ODEFUSE_DETAIL_INLINE V foreseen_rate([[maybe_unused]] const V& value_rate) const {
    if constexpr (Control::adaptive && System::exact_jacobian) {
      return select(value_rate > 0 && derivative_rate_ > 0, 2 * max(value_rate, derivative_rate_), T(1));
    } else {
      return 1;
    }
  }

  /// Iterates on `Count` parts of `y`, from part `First`.
  template <int First, int Count>
  ODEFUSE_DETAIL_INLINE void iterate(Monitor& newton, const V& t, const State& known, State& y) {
    constexpr Parts<Count> parts{First};
    for (int iteration = 0; iteration < Monitor::max_iterations && any(newton.pending); ++iteration) {
      const Mask fresh = stale_ && newton.pending;
      if (any(fresh)) newton.pending = newton.pending && !linearise(fresh, t, y);
      State correction;
      if constexpr (First == 0) {
        system_.evaluate_values(newton.pending, t, y, lanes_.p, correction);
      } else {
        system_.evaluate(newton.pending, t, y, lanes_.p, correction);
      }
      count_where(newton.pending, lanes_.rhs_calls);
      const auto size = [&](const auto& tolerance) {
        return sqrt(
            scaled_square(tolerance, lanes_.y, y, [&](int i) -> const S& { return correction[i]; }, parts));
      };
      each<N>([&](int i) {
        parts.each([&](int k) { part(correction[i], k) -= shift_ * (part(y[i], k) - part(known[i], k)); });
      });
      V residual = 0;
      if constexpr (Control::adaptive && !System::exact_jacobian) residual = size(control_) / abs(shift_);
      matrix_.template solve_parts<First, Count>(system_, correction);
      each<N>([&](int i) {
        parts.each([&](int k) {
          assign_where(newton.pending, part(y[i], k), part(y[i], k) + part(correction[i], k));
        });
      });
      const V strict = size(control_);
      Mask excused;
      if constexpr (!Control::adaptive) {
        // A component that should be zero holds the rounding of the others, and never settles.
        excused = newton.stalled(strict, fresh) && size(RoundingOfLargest<V>(y, parts, control_.rtol)) <= 1;
      } else if constexpr (System::exact_jacobian) {
        excused = fresh && strict <= T(Monitor::goal);
      } else {
        // Where the Jacobian is not known to be exact, a small residual is the proof that needs none.
        excused = residual <= T(Monitor::goal);
      }
      stale_ = newton.judge(strict, fresh, excused, solved);
    }
    solved = solved && !newton.pending;
  }

  /// Takes the Jacobian at (t, y) in the lanes `fresh`, and returns those whose pivots were bad. Factorising
  /// all lanes again leaves the others unchanged.
  ODEFUSE_DETAIL_INLINE Mask linearise(const Mask& fresh, const V& t, const State& y) {
    assign_where(fresh, t_, t);
    assign_where(fresh, y_, y);
    const Mask bad = fresh && matrix_.factor({system_, active_, t_, y_, lanes_.p}, shift_, control_,
                                             lanes_.pivot_failures);
    count_where(fresh, lanes_.factorisations);
    retry = retry || bad;
    solved = solved && !bad;
    return bad;
  }

  const System& system_;
  const Control& control_;
  Crew& lanes_;
  Matrix& matrix_;
  Mask active_;
  V shift_;
  Mask stale_;
  V t_;  ///< where each lane's Jacobian is taken
  State y_;
  V derivative_rate_ = 0;
  bool first_stage_ = true;
};

}  // namespace odefuse::detail
