// The stepper of the Rosenbrock methods: one Jacobian, one factorisation and no iteration.
#pragma once

#include "odefuse/steppers/algebraic_check.hpp"
#include "odefuse/steppers/end_check.hpp"
#include "odefuse/steppers/rosenbrock_chain.hpp"
#include "odefuse/steppers/rosenbrock_refinement.hpp"

namespace odefuse::detail {

template <class V, class Pivots>
struct RosenbrockHistory {
  Pivots pivots;
  V residual;  ///< its squared norm at the ends of recent steps
  V h;         ///< the magnitude of the last step that passed since the lane started, or 0

  auto fields(auto visit) { return visit(pivots, residual, h); }

  ODEFUSE_DETAIL_INLINE void reset(int lane, const auto& info) {
    pivots.reset(lane, info);
    set_lane(residual, lane, 0);
  }

  ODEFUSE_DETAIL_INLINE void restart(const MaskOf<V>& starting) { assign_where(starting, h, 0); }
};

template <class Method, class System, class V, int Stride>
class RosenbrockStep : public Step<System, V> {
  using Base = Step<System, V>;
  using T = typename Base::T;
  using S = typename Base::S;
  using Mask = typename Base::Mask;
  using Matrix = IterationMatrix<System, V, Stride>;
  static constexpr int last = Method::stages - 1;
  using Stages = StagesOf<Method, System, V, Stride>;

 public:
  using State = typename Base::State;
  static constexpr int dense_terms = Method::dense_terms;
  static constexpr int kept_stages = Method::stages;

  Matrix matrix;

  ODEFUSE_DETAIL_INLINE static constexpr std::size_t arena_bytes(int sparse_entries) {
    return Stages::arena_bytes + Matrix::arena_bytes(sparse_entries);
  }

  ODEFUSE_DETAIL_INLINE RosenbrockStep(const System& system, Arena<Stride>& arena)
      : Base(system), matrix(system, arena), k_(arena, Uninitialised{}) {}

  template <class Tolerances, class Lanes>
  ODEFUSE_DETAIL_INLINE void attempt(const System& system, const Tolerances& tolerances, const Lanes& lanes,
                                     const StepInterval<V>& interval, const Mask& active) {
    static_assert(LinearSolver<Matrix, System, V, Tolerances>);
    const V inverse_h = 1 / interval.h;
    const V t = interval.at(0);
    const Point<System, V> at{system, active, t, lanes.y, lanes.p};
    this->retry = matrix.factor(at, inverse_h * T(1 / Method::gamma), tolerances, lanes.own.pivots);
    this->solved = active && !this->retry;
    count_where(this->retry, lanes.own.pivots.failures);
    // With a mass matrix the lanes keep only y', which lacks the residuals of the algebraic equations.
    Borrowed<System::has_mass, State> f = lanes.f;
    if constexpr (System::has_mass) system.evaluate(active, t, lanes.y, lanes.p, f);
    State rate;
    time_derivative(at, f, interval, rate);

    State& y = this->y_new;
    // The last stage leaves sum coupling[last][j] k[j] / h in the place of df/dt.
    State& coupled = rate;
    const V t_end = interval.at(1);
    if constexpr (chains_stages<System, V, Stride>) {
      chain_stages<Method>(at, interval, matrix, f, rate, k_, y, this->f_new);
    } else {
      const auto foreseen = system.template foresee<Method>(active, interval.at(0), lanes.y, lanes.p,
                                                            [&] { return stage_times<Method>(interval); });
      static_for<Method::stages>([&](auto index) {
        constexpr int I = decltype(index)::value;
        using Row = CouplingRow<Method, I>;
        k_.fill(I, [&](State& k) {
          if constexpr (is_at_start<Method, I>) {
            k = f;
          } else {
            each_own<State>([&](int i) {
              y[i] = InputRow<Method, I>::extends ? y[i] + k_(I - 1, i)
                                                  : lanes.y[i] + combine<StageRow<Method, I>>(k_, i);
            });
            system.evaluate(active, interval.at(T(Row::node)), y, lanes.p, k, foreseen,
                            foreseen_as<Method, I>);
          }
          if constexpr (I > 0 && System::has_mass)
            system.mass.add_product(k, [&](int i) { return inverse_h * combine<Row>(k_, i); });
          each_own<State>([&](int i) {
            const S sum = combine<Row>(k_, i);
            if constexpr (I > 0 && !System::has_mass) k[i] += inverse_h * sum;
            if constexpr (Row::time_weight != 0) k[i] += (T(Row::time_weight) * interval.h) * rate[i];
            if constexpr (I == last) coupled[i] = inverse_h * sum;
          });
          solve(at, f, k);
        });
      });
      each_own<State>([&](int i) {
        y[i] =
            ResultRow<Method>::extends ? y[i] + k_(last, i) : lanes.y[i] + combine<ResultRow<Method>>(k_, i);
      });
      system.evaluate(active, t_end, y, lanes.p, this->f_new, foreseen, foreseen_end);
    }
    constexpr int calls = evaluated_stages<Method> + (System::has_mass ? 2 : 1);
    count_where(active, lanes.work.rhs_calls, calls);
    count_where(active, lanes.work.factorisations);
    Borrowed<System::has_mass, State> f_end = this->f_new;
    // A stiffly accurate method ends with y' = k[last] / (gamma h) - coupled. Any other has only its chord.
    if constexpr (System::has_mass) {
      State slope;
      each_own<State>([&](int i) {
        slope[i] = ResultRow<Method>::extends ? k_(last, i) * matrix.inv_gamma_h() - coupled[i]
                                              : (y[i] - lanes.y[i]) * inverse_h;
      });
      detail::solve_for_slope(system.mass, this->f_new, slope);
    }
    if constexpr (Tolerances::adaptive) {
      const auto estimate = [&](int i) { return combine<ErrorRow<Method>>(k_, i); };
      this->error_norm_squared = wrms_norm_squared(tolerances, lanes.y, y, estimate);
      const V gamma_h = T(Method::gamma) * interval.h;
      State& residual = coupled;
      each_own<State>([&](int i) {
        residual[i] = ResultRow<Method>::extends
                          ? gamma_h * (this->f_new[i] + coupled[i]) - k_(last, i)
                          : gamma_h * this->f_new[i] - T(Method::gamma) * (y[i] - lanes.y[i]);
      });
      reject_unstable_leap(system, tolerances, lanes, abs(interval.h));
      check_residual(at, t_end, f_end, residual, tolerances, lanes.own);
      if constexpr (System::exact_jacobian) {
        const Mask drifts = this->solved && this->error_norm_squared <= 1 &&
                            needs_refinement(matrix, system, tolerances, lanes.y, y);
        if (any(drifts)) refine(at, drifts, f, interval, residual);
        count_where(drifts, lanes.work.rhs_calls, evaluated_stages<Method>);
      }
      if constexpr (System::has_mass) {
        V& error = this->error_norm_squared;
        // The derivatives of an algebraic state jump at a kink of its equation, and some step has to cross
        // that.
        if constexpr (derivatives_of<S> > 0) {
          if (const Mask sliver = active && interval.is_sliver();
              system.mass.algebraic_count > 0 && any(sliver))
            assign_where(sliver, error, wrms_norm_squared(tolerances, lanes.y, y, estimate, DualParts<1>{0}));
        }
        if (const Mask passing = this->solved && error <= 1; system.mass.algebraic_count > 0 && any(passing))
          check_algebraic(matrix, at, Point<System, V>{system, passing, t_end, y, lanes.p}, f_end, tolerances,
                          lanes, error);
      }
    }
  }

  template <class Tolerances, class Lanes>
  ODEFUSE_DETAIL_INLINE V prepare_dense(const System& system, const Tolerances& tolerances,
                                        const Lanes& lanes, const StepInterval<V>& interval,
                                        const Mask& /*wanted*/, const Mask& checked) {
    return interpolant_error(*this, system, tolerances, lanes, interval, checked);
  }

  ODEFUSE_DETAIL_INLINE S stage(int j, int i) const { return k_(j, i); }

  ODEFUSE_DETAIL_INLINE void defect_to_error(const System& system, State& defect) const {
    matrix.solve(system, defect);
  }

  template <class Out>
  ODEFUSE_DETAIL_INLINE void dense(const Vec<V, dense_terms>& basis, Out out) const {
    sum_dense<Method, State>(
        k_, [&](auto j) { return stage_weight<Method, decltype(j)::value>(basis); }, out);
  }

 private:
  static constexpr double least_leap = 16;  ///< a ratio of two step sizes, above the controller's most growth
  static constexpr double fast_above = 4;   ///< h y' over the change of y

  /// A step with h lambda >> 1 damps even a mode that grows, and its error estimate falls as 1 / (h lambda).
  /// Steps that lengthen gradually meet that mode first at an h lambda that shows it. A first step may not,
  /// nor the one after a short step onto a table's row. If a fast mode is excited, h y' is far above
  /// the change of some state.
  ODEFUSE_DETAIL_INLINE void reject_unstable_leap(const System& system, const auto& tolerances,
                                                  const auto& lanes, const V& h) {
    V& last_h = lanes.own.h;
    V& error = this->error_norm_squared;
    const Mask passing = this->solved && error <= 1;
    if (Mask leaps = passing && h > T(least_leap) * last_h; any(leaps)) {
      leaps = leaps && matrix.instability(system) > 0;
      if (any(leaps)) {
        Mask excited = no_lanes<V>();
        each_own<State>([&](int i) {
          const V& y = value_of(lanes.y[i]);
          const V change = abs(value_of(this->y_new[i]) - y) + tolerances.rtol * abs(y);
          excited = excited || h * abs(value_of(lanes.f[i])) > T(fast_above) * change;
        });
        team_any<typename System::Team>(excited);
        assign_where(leaps && excited, error, infinity<T>);
      }
    }
    assign_where(passing && error <= 1, last_h, h);
  }

  ODEFUSE_DETAIL_INLINE void refine(const Point<System, V>& at, const Mask& drifts, const State& f,
                                    const StepInterval<V>& interval, State& correction) {
    Borrowed<System::small, State> slope = f;
    Borrowed<System::small, Matrix> factors = matrix;
    const Stages k = k_;
    call_cold(at, drifts, correction, [&, interval](const Point<System, V>& point, State& out) {
      find_refinement<Method, ResultRow<Method>>(point, slope, interval, factors, k, out);
    });
    each_own<State>([&](int i) {
      V& y = dual_part(this->y_new[i], 0);
      assign_where(drifts && isfinite(value_of(correction[i])), y, y + value_of(correction[i]));
    });
  }

  /// The residual costs nothing, and only an unusual one leads to `check_end`.
  template <class Tolerances>
  ODEFUSE_DETAIL_INLINE void check_residual(const Point<System, V>& start, const V& t_end, const State& f_end,
                                            State& residual, const Tolerances& tolerances, auto& own) {
    V& error = this->error_norm_squared;
    const V square = wrms_norm_squared(tolerances, start.y, this->y_new, [&](int i) { return residual[i]; });
    const V usual = T(EndCheckTuning::usual_growth * EndCheckTuning::usual_growth) * own.residual;
    const Mask passing = this->solved && error <= 1;
    // With gamma = 1/2 a step can be exact for y' = y^2, even across the pole. Only its matrix shows that.
    Mask near_pole = no_lanes<V>();
    if constexpr (Method::gamma == 0.5) near_pole = passing && matrix.instability(start.system) > 0;
    if (const Mask suspect =
            near_pole || (passing && is_suspect(square, usual, EndCheckTuning::notable_residual));
        any(suspect)) {
      const V at_end =
          check_end(matrix, start, Point<System, V>{start.system, suspect, t_end, this->y_new, start.p},
                    f_end, residual, square, tolerances, own.pivots, near_pole);
      assign_where(at_end > 1, error, at_end);
    }
    assign_where(this->solved && error <= 1, own.residual, next_usual(own.residual, square));
  }

  /// The method's order needs the exact Jacobian, so with dual numbers its derivatives go to the right-hand
  /// side, and the one real factorisation serves for all.
  ODEFUSE_DETAIL_INLINE void solve(const Point<System, V>& at, [[maybe_unused]] const State& f,
                                   State& k) const {
    if constexpr (derivatives_of<S> == 0) {
      matrix.solve(at.system, k);
    } else {
      matrix.template solve_parts<0, 1>(at.system, k);
      call_noinline_if<!System::small>([&] { add_jacobian_derivatives(at, f, k); });
      matrix.template solve_parts<1, derivatives_of<S>>(at.system, k);
    }
  }

  Stages k_;
};

template <const auto& Given>
struct RosenbrockMethod : TableauMethod<Given> {
  static_assert(fits_rosenbrock_stepper<Given>());
  static constexpr bool stiff = true;
  static constexpr bool estimates_stiffness = false;
  template <class System, class V>
  using State = RosenbrockHistory<V, PivotHistoryOf<System, V>>;
  static constexpr double gamma = Given.gamma;
  template <class System, class V, int Stride>
  using Stepper = RosenbrockStep<RosenbrockMethod, System, V, Stride>;
};

}  // namespace odefuse::detail
