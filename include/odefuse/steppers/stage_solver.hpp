// Solves the implicit stages of one step, M (y - known) = gamma h f(t, y), by the simplified Newton method.
//
// One factorisation serves all stages. Its Jacobian is taken at the first stage, unless one is kept from an
// earlier step, and again wherever the iteration would need more than two further corrections.
//
// Derivatives follow once the values have converged, when their equations are linear and have the same
// Jacobian. This is the staggered corrector of Feehery, Tolsma and Barton 1997, Appl. Numer. Math. 25, 41.
#pragma once

#include "odefuse/control/norm.hpp"
#include "odefuse/steppers/kept_jacobian.hpp"
#include "odefuse/steppers/newton.hpp"

namespace odefuse::detail {

template <class System, class Tolerances, class Lanes, class Matrix, class V>
class StageSolver {
  using T = RealOf<V>;
  using S = Over<typename System::Scalar, V>;
  using Mask = MaskOf<V>;
  using Monitor = NewtonMonitor<V, Tolerances::adaptive, decltype(Tolerances::rtol)>;
  using Team = typename System::Team;
  using State = typename System::template Vector<S>;
  using Keeping = KeptJacobianTuning;
  static constexpr bool keeps = Tolerances::adaptive && keeps_jacobian<System>;

 public:
  Mask solved;                     ///< the lanes in which every stage has been solved
  Mask retry = no_lanes<V>();      ///< those that failed on a bad pivot
  Mask refreshed = no_lanes<V>();  ///< those whose first Jacobian did not last

  ODEFUSE_DETAIL_INLINE StageSolver(const System& system, const Tolerances& tolerances, const Lanes& lanes,
                                    Matrix& matrix, const MaskOf<V>& active, const V& t, const V& inv_gamma_h)
      : solved(active),
        system_(system),
        tolerances_(tolerances),
        lanes_(lanes),
        matrix_(matrix),
        active_(active),
        inv_gamma_h_(inv_gamma_h),
        stale_(active),
        t_start_(t),
        at_(linearised(lanes)) {
    if constexpr (keeps) {
      resume();
    } else {
      at_.t = t;
      at_.y = lanes.y;
    }
  }

  /// Starts from the guess in `y`. The last two arguments are those of `System::evaluate`.
  ODEFUSE_DETAIL_INLINE void solve(const V& t, const State& known, State& y, const auto& foreseen,
                                   int number) {
    Monitor values(solved, tolerances_.rtol, 1);
    iterate<0, 1>(values, t, known, y, foreseen, number);
    if constexpr (keeps) worst_rate_ = max(worst_rate_, values.worst_rate);
    if constexpr (derivatives_of<S> > 0) {
      Monitor derivatives(solved, tolerances_.rtol, predicted_rate(t, values.worst_rate));
      iterate<1, derivatives_of<S>>(derivatives, t, known, y, foreseen, number);
      const Mask measured = derivatives.worst_rate > 0 && t != at_.t;
      assign_where(measured, history_.rate, max(history_.rate, derivatives.worst_rate));
      assign_where(measured, history_.from, min(history_.from, t));
      assign_where(measured, history_.to, max(history_.to, t));
    }
  }

  /// Where the present Jacobian was taken.
  ODEFUSE_DETAIL_INLINE Point<System, V> linearised_at() const {
    return {system_, active_, at_.t, at_.y, lanes_.p};
  }

  /// Decides after the last stage whether the Jacobian stays for the next attempt. Returns the lanes in which
  /// an old one turns out not to have held.
  ODEFUSE_DETAIL_INLINE Mask review_jacobian(const V& t, const State& known, const State& y) {
    const Mask wanted =
        solved && !refreshed && worst_rate_ < T(Keeping::keep_below_rate) && at_.age < Keeping::most_steps;
    const Mask old = solved && at_.age > 0;
    Mask failed = no_lanes<V>();
    Mask kept = no_lanes<V>();
    if (const Mask probed = wanted || old; any(probed)) {
      call_noinline_alone<Team>([&] {
        State f = y;
        system_.evaluate_values(probed, t, y, lanes_.p, f);
        const V mismatch = jacobian_mismatch(matrix_, Point<System, V>{system_, probed, t, y, lanes_.p}, f,
                                             at_.age, tolerances_);
        count_where(probed, lanes_.work.rhs_calls, 2);
        kept = wanted && mismatch < T(Keeping::keep_below_mismatch);
        failed = old && !(mismatch < T(Keeping::reject_above_mismatch));
        const Mask open = kept || (old && !failed);
        const Mask unsettled = find_unsettled(matrix_, Point<System, V>{system_, open, t, y, lanes_.p}, f,
                                              known, inv_gamma_h_, tolerances_, lanes_.work.rhs_calls);
        kept = kept && !unsettled;
        failed = failed || (old && unsettled);
      });
    }
    assign_where(active_, at_.age, select(kept, at_.age + 1, T(0)));
    return failed;
  }

 private:
  /// Where each lane's Jacobian is taken.
  struct Linearised {
    V t;
    State y;
  };
  using At = std::conditional_t<keeps, KeptJacobian<State>&, Linearised>;

  ODEFUSE_DETAIL_INLINE static At linearised([[maybe_unused]] const Lanes& lanes) {
    if constexpr (keeps) {
      return lanes.own.jacobian;
    } else {
      return {};
    }
  }

  /// Takes up the Jacobians that were kept, and their factors if gamma h is the same.
  ODEFUSE_DETAIL_INLINE void resume() {
    const Mask none = !(at_.age > 0);
    stale_ = active_ && none;
    assign_where(none, at_.t, t_start_);
    assign_where(none, at_.y, lanes_.y);
    history_.from = history_.to = at_.t;
    unfactored_ = active_;
    if constexpr (keeps_factors<System, V, Matrix::stride>) {
      if (!none && at_.inv_gamma_h == inv_gamma_h_) {
        unfactored_ = false;
        if (at_.stored == 0) {
          factor(false);
        } else {
          matrix_.resume(at_.inv_gamma_h);
        }
        return;
      }
    }
    at_.inv_gamma_h = inv_gamma_h_;
  }

  /// Returns the lanes whose pivots were bad.
  ODEFUSE_DETAIL_INLINE Mask factor([[maybe_unused]] const Mask& fresh) {
    const Point<System, V> point = linearised_at();
    if constexpr (keeps) {
      const JacobianSource<V> source{fresh || (active_ && at_.stored == 0), at_.first_inv_gamma_h};
      assign_where(active_, at_.stored, 1);
      return matrix_.factor(point, at_.inv_gamma_h, tolerances_, lanes_.own.pivots, &source);
    } else {
      return matrix_.factor(point, inv_gamma_h_, tolerances_, lanes_.own.pivots);
    }
  }

  /// The worst rate of convergence that the derivatives have shown with the present Jacobian, and the span of
  /// its time and theirs.
  struct RateHistory {
    V rate = 0;
    V from = 0;
    V to = 0;
  };

  /// An estimate of the rate at which the derivatives will converge at the time `t`, which often spares them
  /// a second correction. It takes two measurements: the values' at this stage sees the Jacobian change, and
  /// their own on either side of it sees directions in which the values do not move.
  ODEFUSE_DETAIL_INLINE V predicted_rate([[maybe_unused]] const V& t,
                                         [[maybe_unused]] const V& value_rate) const {
    if constexpr (Tolerances::adaptive && System::exact_jacobian) {
      const Mask known = value_rate > 0 && history_.rate > 0 && t >= history_.from && t <= history_.to;
      return select(known, T(NewtonTuning::predicted_rate_margin) * max(value_rate, history_.rate), T(1));
    } else {
      return 1;
    }
  }

  /// The lanes in which a component's correction d and its last, d', have |d - d'| < repeats_within |d|, and
  /// a geometric series d^2 / |d - d'| beyond the goal. That happens where stiffness has faded since the
  /// Jacobian was taken, and the norm does not show it, as those corrections are tiny.
  template <int Count>
  ODEFUSE_DETAIL_INLINE Mask find_stagnant(const Mask& active, const State& correction, const State& y,
                                           DualParts<Count> parts) const {
    Mask found = no_lanes<V>();
    each_own<State>([&](int i) {
      parts.each([&](int k) {
        const V size = abs(dual_part(correction[i], k));
        const V change = abs(dual_part(correction[i], k) - dual_part(previous_[i], k));
        const V goal = T(Monitor::goal) * tolerance_at(tolerances_, i, abs(dual_part(y[i], k)));
        found = found || (change < T(NewtonTuning::repeats_within) * size && size * size >= goal * change);
      });
    });
    team_any<Team>(found);
    return found && active;
  }

  /// Iterates on `Count` parts of `y`, from part `First`.
  template <int First, int Count>
  ODEFUSE_DETAIL_INLINE void iterate(Monitor& newton, const V& t, const State& known, State& y,
                                     [[maybe_unused]] const auto& foreseen, [[maybe_unused]] int number) {
    constexpr DualParts<Count> parts{First};
    for (int iteration = 0; iteration < Monitor::max_iterations && any(newton.pending); ++iteration) {
      const Mask fresh = stale_ && newton.pending;
      if (any(fresh) || (keeps && any(unfactored_)))
        newton.pending = newton.pending && !linearise(fresh, t, y);
      State correction;
      if constexpr (First == 0 && derivatives_of<S> > 0) {
        system_.evaluate_values(newton.pending, t, y, lanes_.p, correction);
      } else {
        system_.evaluate(newton.pending, t, y, lanes_.p, correction, foreseen, number);
      }
      count_where(newton.pending, lanes_.work.rhs_calls);
      const auto size = [&](const auto& tolerance) {
        return sqrt(wrms_norm_squared(
            tolerance, lanes_.y, y, [&](int i) -> const S& { return correction[i]; }, parts));
      };
      V residual = 0;
      if constexpr (System::has_mass) {
        if constexpr (First == 0) each_own<State>([&](int i) { correction[i] = value_of(correction[i]); });
        system_.mass.add_product(correction, [&](int i) { return (known[i] - y[i]) * inv_gamma_h_; });
      } else {
        each_own<State>([&](int i) {
          parts.each([&](int k) {
            dual_part(correction[i], k) -= inv_gamma_h_ * (dual_part(y[i], k) - dual_part(known[i], k));
          });
        });
      }
      if constexpr (Tolerances::adaptive && !System::exact_jacobian) {
        const Borrowed<System::has_mass, State> kept = correction;
        system_.mass.divide(correction);
        residual = size(unweighted(tolerances_)) / abs(inv_gamma_h_);
        if constexpr (System::has_mass) correction = kept;
      }
      matrix_.template solve_parts<First, Count>(system_, correction);
      each_own<State>([&](int i) {
        parts.each([&](int k) {
          assign_where(newton.pending, dual_part(y[i], k), dual_part(y[i], k) + dual_part(correction[i], k));
        });
      });
      const V strict = size(unweighted(tolerances_));
      Mask skip_rate_test;
      if constexpr (!Tolerances::adaptive) {
        // A component that should be zero holds the rounding of the others, and never settles.
        // Algebraic equations magnify that by their condition number.
        const T rounding = System::has_mass ? T(root_epsilon<T>) : T(tolerances_.rtol);
        skip_rate_test = newton.stalled(strict, fresh) && size(RoundingOfLargest<V>(y, parts, rounding)) <= 1;
      } else if constexpr (System::exact_jacobian) {
        skip_rate_test = fresh && strict <= T(Monitor::goal);
      } else {
        // With an inexact Jacobian, accept on a small residual, which does not depend on the Jacobian.
        skip_rate_test = residual <= T(Monitor::goal);
        // That of an algebraic equation has no scale, and only a new Jacobian gives it one.
        if constexpr (System::has_mass) {
          if (system_.mass.algebraic_count > 0)
            skip_rate_test = skip_rate_test && fresh && strict <= T(Monitor::goal);
        }
      }
      Mask stagnant = no_lanes<V>();
      if (Tolerances::adaptive && iteration > 0)
        stagnant = find_stagnant(newton.pending, correction, y, parts);
      stale_ = newton.test_convergence(strict, fresh, skip_rate_test, stagnant, solved);
      refreshed = refreshed || stale_;
      if (Tolerances::adaptive && any(newton.pending))
        each_own<State>([&](int i) {
          parts.each([&](int k) { dual_part(previous_[i], k) = dual_part(correction[i], k); });
        });
    }
    solved = solved && !newton.pending;
  }

  /// Takes the Jacobian at (t, y) in the lanes `fresh`, and returns those whose pivots were bad. Factorising
  /// all lanes again leaves the others unchanged.
  ODEFUSE_DETAIL_INLINE Mask linearise(const Mask& fresh, const V& t, const State& y) {
    assign_where(fresh, at_.t, t);
    assign_where(fresh, at_.y, y);
    assign_where(fresh, history_.rate, 0);
    assign_where(fresh, history_.from, t);
    assign_where(fresh, history_.to, t);
    Mask changed = fresh;
    if constexpr (keeps) {
      assign_where(fresh, at_.age, 0);
      assign_where(fresh, at_.first_inv_gamma_h, inv_gamma_h_);
      assign_where(fresh, at_.inv_gamma_h, inv_gamma_h_);
      changed = fresh || unfactored_;
      unfactored_ = no_lanes<V>();
    }
    const Mask bad = factor(fresh) && changed;
    count_where(changed, lanes_.work.factorisations);
    retry = retry || bad;
    Mask failed = bad;
    if constexpr (Tolerances::adaptive) failed = failed || find_change_of_stability(changed && !bad);
    solved = solved && !failed;
    return failed;
  }

  /// The lanes in which the matrix is more unstable than it would be at the start of the step.
  ODEFUSE_DETAIL_INLINE Mask find_change_of_stability(const Mask& fresh) {
    V& known = lanes_.own.pivots.instability;
    const V here = matrix_.instability(system_);
    const Mask risen = fresh && here > known;
    assign_where(fresh, known, min(known, here));
    if (!any(risen)) return risen;
    struct {
      Matrix matrix;
      Mask active;
      V t_start, t;
      Borrowed<System::small, State> y_start, y;
      Borrowed<System::small, Vec<S, System::P>> p;
      PivotHistoryOf<System, V> history;
      JacobianSource<V> kept;
    } at{matrix_.storage(), active_, t_start_, at_.t, lanes_.y, at_.y, lanes_.p, lanes_.own.pivots, {}};
    if constexpr (keeps) at.kept.inv_gamma_h = at_.first_inv_gamma_h;
    call_noinline_alone<Team>([&at, &system = system_, &tolerances = tolerances_] {
      at.matrix.factor({system, at.active, at.t_start, at.y_start, at.p}, at.matrix.inv_gamma_h(), tolerances,
                       at.history);
      const V at_start = at.matrix.instability(system);
      if (at.matrix.has_shared_factors())
        at.matrix.factor({system, at.active, at.t, at.y, at.p}, at.matrix.inv_gamma_h(), tolerances,
                         at.history, keeps ? &at.kept : nullptr);
      at.history.instability = at_start;
    });
    assign_where(risen, known, at.history.instability);
    return risen && here > known;
  }

  const System& system_;
  const Tolerances& tolerances_;
  const Lanes& lanes_;
  Matrix& matrix_;
  Mask active_;
  V inv_gamma_h_;
  Mask stale_;
  V t_start_;
  At at_;
  Mask unfactored_ = no_lanes<V>();  ///< where the matrix is not yet that of this step
  V worst_rate_ = 0;
  State previous_{};  ///< the last correction
  RateHistory history_;
};

}  // namespace odefuse::detail
