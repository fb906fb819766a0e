// The stepper of the Rosenbrock methods: one Jacobian, one factorisation and no iteration.
#pragma once

#include "odefuse/steppers/step.hpp"
#include "odefuse/system/iteration_matrix.hpp"

namespace odefuse::detail {

template <class Method, int Stage>
struct CouplingRow {
  static constexpr int count = Stage;
  static constexpr double node = Method::tableau.c[Stage];
  static constexpr double time_weight = Method::tableau.d[Stage];
  template <int J>
  static constexpr double weight = Method::tableau.coupling[Stage][J];
  /// Whether the stage's input is that of the stage before it, plus that stage.
  static constexpr bool extends = [] {
    for (int j = 0; j + 1 < Stage; ++j) {
      if (Method::tableau.a[Stage][j] != Method::tableau.a[Stage - 1][j]) return false;
    }
    return Stage > 1 && Method::tableau.a[Stage][Stage > 0 ? Stage - 1 : 0] == 1;
  }();
};

template <class Method>
struct ResultRow {
  static constexpr int count = Method::stages;
  template <int J>
  static constexpr double weight = Method::tableau.b[J];
  /// Whether the result is the input of the last stage, plus that stage: the method is stiffly accurate.
  static constexpr bool extends = [] {
    for (int j = 0; j + 1 < count; ++j) {
      if (Method::tableau.b[j] != Method::tableau.a[count - 1][j]) return false;
    }
    return count > 1 && Method::tableau.b[count - 1] == 1;
  }();
};

template <class Method, class System, class V, int Stride>
class RosenbrockStep : public Step<System, V> {
  using Base = Step<System, V>;
  using T = typename Base::T;
  using S = typename Base::S;
  using Mask = typename Base::Mask;
  using Matrix = IterationMatrix<System, V, Stride>;
  static constexpr int N = System::N;
  static constexpr int last = Method::stages - 1;
  using Stages = Rows<S, N, Method::stages, System::small, Stride>;

  static constexpr double repeats_within = 0.1;
  static constexpr double still_below = 0.1;
  static constexpr double faded_below = 0.5;

 public:
  using State = typename Base::State;
  static constexpr int dense_terms = Method::dense_terms;

  Matrix matrix;

  ODEFUSE_DETAIL_INLINE static constexpr std::size_t arena_bytes(int sparse_entries) {
    return Stages::arena_bytes + Matrix::arena_bytes(sparse_entries);
  }

  ODEFUSE_DETAIL_INLINE RosenbrockStep(const System& system, Arena<Stride>& arena)
      : matrix(system, arena), k_(arena) {}

  template <class Controller, class Lanes>
  ODEFUSE_DETAIL_INLINE void attempt(const System& system, const Controller& controller, const Lanes& lanes,
                                     const StepInterval<V>& interval, const Mask& active) {
    static_assert(LinearSolver<Matrix, System, V, Controller>);
    const V inverse_h = 1 / interval.h;
    const V t = interval.at(0);
    const Point<System, V> at{system, active, t, lanes.y, lanes.p};
    this->retry = matrix.factor(at, inverse_h * T(1 / Method::gamma), controller, lanes.own);
    this->solved = active && !this->retry;
    count_where(this->retry, lanes.own.count);
    State rate;
    time_derivative(at, lanes.f, interval, rate);

    State& y = this->y_new;
    static_for<Method::stages>([&](auto index) {
      constexpr int I = decltype(index)::value;
      using Row = CouplingRow<Method, I>;
      k_.fill(I, [&](State& k) {
        if constexpr (I == 0) {
          k = lanes.f;
        } else {
          each<N>([&](int i) {
            y[i] = Row::extends ? y[i] + k_(I - 1, i) : lanes.y[i] + combine<StageRow<Method, I>>(k_, i);
          });
          system.evaluate(active, interval.at(T(Row::node)), y, lanes.p, k);
        }
        each<N>([&](int i) {
          if constexpr (I > 0) k[i] += inverse_h * combine<Row>(k_, i);
          if constexpr (Row::time_weight != 0) k[i] += (T(Row::time_weight) * interval.h) * rate[i];
        });
        solve(at, lanes.f, k);
      });
    });
    each<N>([&](int i) {
      y[i] = ResultRow<Method>::extends ? y[i] + k_(last, i) : lanes.y[i] + combine<ResultRow<Method>>(k_, i);
    });
    system.evaluate(active, interval.at(1), y, lanes.p, this->f_new);
    count_where(active, lanes.work.rhs_calls, Method::stages);
    count_where(active, lanes.work.factorisations);
    if constexpr (Controller::adaptive) {
      this->error_norm_squared =
          wrms_norm_squared(controller, lanes.y, y, [&](int i) { return combine<ErrorRow<Method>>(k_, i); });
      add_stagnation_error({system, active, interval.at(1), y, lanes.p}, controller, lanes.y, interval.h);
    }
  }

  template <class Controller, class Lanes>
  ODEFUSE_DETAIL_INLINE V prepare_dense(const System& system, const Controller& controller,
                                        const Lanes& lanes, const StepInterval<V>& interval,
                                        const Mask& /*wanted*/, const Mask& checked) {
    return interpolant_error(*this, system, controller, lanes, interval, checked);
  }

  ODEFUSE_DETAIL_INLINE void defect_to_error(const System& system, State& defect) const {
    matrix.solve(system, defect);
  }

  template <class Out>
  ODEFUSE_DETAIL_INLINE void dense(const Vec<V, dense_terms>& basis, Out out) const {
    sum_dense<Method, N>(k_, [&](auto j) { return stage_weight<Method, decltype(j)::value>(basis); }, out);
  }

 private:
  /// Sets `stalled` to k[last] where |k[j] - k[last]| < repeats_within |k[last]| for the last three stages,
  /// which correct the result as Newton's method would, and to 0 elsewhere. Returns the lanes that have any.
  ODEFUSE_DETAIL_INLINE Mask find_repeating_corrections(const Mask& active, State& stalled) const {
    const auto repeats = [&](int stage, int i, int k) {
      const S earlier = k_(stage, i);
      const S latest = k_(last, i);
      return abs(dual_part(earlier, k) - dual_part(latest, k)) <
             T(repeats_within) * abs(dual_part(latest, k));
    };
    Mask suspect = no_lanes<V>();
    each<N>([&](int i) { each_dual_part<S>([&](int k) { suspect = suspect || repeats(last - 2, i, k); }); });
    if (!any(suspect && active)) return no_lanes<V>();
    return keep_where(
               stalled, [&](int i) { return k_(last, i); },
               [&](int i, int k) { return repeats(last - 2, i, k) && repeats(last - 1, i, k); }) &&
           active;
  }

  /// For other methods: sets `stalled` to h f1 where |y1 - y0| < still_below |h f1|.
  ODEFUSE_DETAIL_INLINE Mask find_still_components(const Mask& active, const State& y0, const V& h,
                                                   State& stalled) const {
    return keep_where(
               stalled, [&](int i) { return h * this->f_new[i]; },
               [&](int i, int k) {
                 return abs(dual_part(this->y_new[i], k) - dual_part(y0[i], k)) <
                        T(still_below) * abs(h * dual_part(this->f_new[i], k));
               }) &&
           active;
  }

  /// x[i] = value(i), with zero in each part k that fails `test(i, k)`. Returns the lanes that are not all
  /// zero.
  ODEFUSE_DETAIL_INLINE static Mask keep_where(State& x, auto value, auto test) {
    Mask some = no_lanes<V>();
    each<N>([&](int i) {
      x[i] = value(i);
      each_dual_part<S>([&](int k) {
        assign_where(!test(i, k), dual_part(x[i], k), 0);
        some = some || dual_part(x[i], k) != 0;
      });
    });
    return some;
  }

  /// If the Jacobian J0 at the start of the step is far larger than J1 at its `end`, as where stiffness fades
  /// or sqrt(y) leaves a tiny y, all stages are small, and so is the error estimate of a wrong result. A
  /// stalled component x has all of its motion, h f1, as its error if |(I - gamma h J0)^-1 (I - gamma h J1)
  /// x| < faded_below |x|.
  template <class Controller>
  ODEFUSE_DETAIL_INLINE void add_stagnation_error(const Point<System, V>& end, const Controller& controller,
                                                  const State& y0, const V& h) {
    State stalled;
    Mask suspect;
    if constexpr (ResultRow<Method>::extends && CouplingRow<Method, last>::extends &&
                  CouplingRow<Method, (last > 0 ? last - 1 : 0)>::extends) {
      suspect = find_repeating_corrections(end.active, stalled);
    } else {
      suspect = find_still_components(end.active, y0, h, stalled);
    }
    if (!any(suspect)) return;

    State image = stalled;
    call_cold(end, suspect, image,
              [f = this->f_new](const auto& point, State& x) { multiply_by_jacobian(point, f, x); });
    each<N>([&](int i) { image[i] = stalled[i] - image[i] * (T(Method::gamma) * h); });
    matrix.filter(end.system, image);
    const auto missed = [&](int i) {
      S motion = h * this->f_new[i];
      each_dual_part<S>([&](int k) {
        assign_where(!(abs(dual_part(image[i], k)) < T(faded_below) * abs(dual_part(stalled[i], k))),
                     dual_part(motion, k), 0);
      });
      return motion;
    };
    this->error_norm_squared =
        max(this->error_norm_squared, wrms_norm_squared(controller, y0, this->y_new, missed));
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
  template <class V>
  using State = PivotFailures<V>;
  static constexpr double gamma = Given.gamma;
  template <class System, class V, int Stride>
  using Stepper = RosenbrockStep<RosenbrockMethod, System, V, Stride>;
};

}  // namespace odefuse::detail
