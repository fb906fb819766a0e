// The stepper of the explicit Runge-Kutta methods.
#pragma once

#include "odefuse/steppers/step.hpp"

namespace odefuse::detail {

/// The result less the input of the stage before it, which is taken at the same time.
template <class Method>
struct LastGapRow {
  static constexpr int count = Method::step_stages - 1;
  template <int J>
  static constexpr double weight = Method::tableau.a[count][J] - Method::tableau.a[count - 1][J];
};

/// The stages of an explicit step. The first is the slope that it starts from, and number `last` the one that
/// it ends with. A CPU reads those of a large system where they are, which leaves more of its cache to the
/// rest. A rule on signs may replace the second, while the interpolant still needs the stage.
template <class Method, class System, class V, int Stride>
class ExplicitStages {
  using State = typename Step<System, V>::State;
  using Stored = StagesOf<Method, System, V, Stride>;
  static constexpr int last = Method::step_stages - 1;
  static constexpr bool in_place =
      !System::small && !compiling_for_gpu && is_vec<State> && !System::Signs::constrained;

 public:
  static constexpr std::size_t arena_bytes = Stored::arena_bytes;

  ODEFUSE_DETAIL_INLINE explicit ExplicitStages(Arena<Stride>& arena) : stored_(arena) {}

  ODEFUSE_DETAIL_INLINE void begin([[maybe_unused]] const State& f, [[maybe_unused]] State& f_new) {
    if constexpr (in_place) {
      ends_ = {&f, &f_new};
    } else {
      stored_.set(0, f);
    }
  }

  template <class Write>
  ODEFUSE_DETAIL_INLINE void fill(int row, Write write) {
    if constexpr (in_place) {
      if (row == last) return write(*ends_.f_new);
    }
    stored_.fill(row, write);
  }

  ODEFUSE_DETAIL_INLINE void end([[maybe_unused]] State& f_new) const {
    if constexpr (!in_place) each_own<State>([&](int i) { f_new[i] = stored_(last, i); });
  }

  ODEFUSE_DETAIL_INLINE Number<State> operator()(int row, int i) const {
    if constexpr (in_place) {
      if (row == 0) return (*ends_.f)[i];
      if (row == last) return (*ends_.f_new)[i];
    }
    return stored_(row, i);
  }

 private:
  struct Ends {
    const State* f;
    State* f_new;
  };

  Stored stored_;
  [[no_unique_address]] std::conditional_t<in_place, Ends, Nothing> ends_{};
};

template <class Method, class System, class V, int Stride>
class ExplicitStep : public Step<System, V> {
  using Base = Step<System, V>;
  using T = typename Base::T;
  using Mask = typename Base::Mask;
  static constexpr int last = Method::step_stages - 1;
  using Stages = ExplicitStages<Method, System, V, Stride>;

 public:
  using State = typename Base::State;
  static constexpr int dense_terms = Method::dense_terms;
  static constexpr int inner_slopes = last;  ///< those before the one that it ends with
  static constexpr bool estimates_with_f_new = Method::tableau.error[last] != 0;

  ODEFUSE_DETAIL_INLINE static constexpr std::size_t arena_bytes(int /*sparse_entries*/) {
    return Stages::arena_bytes;
  }

  ODEFUSE_DETAIL_INLINE ExplicitStep(const System& system, Arena<Stride>& arena) : Base(system), k_(arena) {}

  template <class Tolerances, class Lanes>
  ODEFUSE_DETAIL_INLINE void attempt(const System& system, const Tolerances& /*tolerances*/,
                                     const Lanes& lanes, const StepInterval<V>& interval,
                                     const Mask& active) {
    h_ = interval.h;
    k_.begin(lanes.f, this->f_new);
    const auto foreseen = system.template foresee<Method>(active, interval.at(0), lanes.y, lanes.p,
                                                          [&] { return stage_times<Method>(interval); });
    static_for<last>([&](auto i) {
      this->template stage<decltype(i)::value + 1>(system, lanes, interval, active, this->y_new, foreseen);
    });
    k_.end(this->f_new);
    count_where(active, lanes.work.rhs_calls, last);
    this->solved = active;
    this->retry = no_lanes<V>();
  }

  template <class Tolerances, class Lanes>
  ODEFUSE_DETAIL_INLINE void estimate_error(const Tolerances& tolerances, const Lanes& lanes) {
    this->error_norm_squared = wrms_norm_squared(
        tolerances, lanes.y, this->y_new, [&](int i) { return h_ * combine<ErrorRow<Method>>(k_, i); });
  }

  /// An interpolant of the error estimate's order is as accurate as that, wherever the method is stable.
  template <class Tolerances, class Lanes>
  ODEFUSE_DETAIL_INLINE V prepare_dense([[maybe_unused]] const System& system,
                                        [[maybe_unused]] const Tolerances& tolerances,
                                        [[maybe_unused]] const Lanes& lanes,
                                        [[maybe_unused]] const StepInterval<V>& interval,
                                        [[maybe_unused]] const Mask& wanted,
                                        [[maybe_unused]] const Mask& checked) {
    constexpr int extra = Method::stages - Method::step_stages;
    V non_finite = 0;
    if constexpr (extra > 0) {
      State y;
      static_for<extra>([&](auto i) {
        this->template stage<last + 1 + decltype(i)::value>(system, lanes, interval, wanted, y);
        each_own<State>([&](int c) { non_finite += nan_unless_finite(k_(last + 1 + i.value, c)); });
      });
      team_sum<TeamOf<State>>(non_finite);
      count_where(wanted, lanes.work.rhs_calls, extra);
    }
    if constexpr (Method::check_dense)
      return non_finite + interpolant_error(*this, system, tolerances, lanes, interval, checked);
    return non_finite;
  }

  /// Hermite's cubic has the error C theta^2 (1 - theta)^2, whose peak is 0.35 h times its defect at the
  /// early point.
  ODEFUSE_DETAIL_INLINE void defect_to_error(const System& /*system*/, State& defect) const {
    constexpr double peak_error_per_defect = 0.35;
    each_own<State>([&](int i) { defect[i] *= T(peak_error_per_defect) * h_; });
  }

  template <class Out>
  ODEFUSE_DETAIL_INLINE void dense(const Vec<V, dense_terms>& basis, Out out) const {
    sum_dense<Method, State>(
        k_, [&](auto j) { return h_ * stage_weight<Method, decltype(j)::value>(basis); }, out);
  }

  ODEFUSE_DETAIL_INLINE Number<State> slope(int j, int i) const { return k_(j, i); }

  /// Two numbers whose ratio is the square of |h| times the spectral radius. The last two stages differ in
  /// their state alone, and mostly along the stiffest direction (Hairer and Wanner, Solving ODEs II, IV.2).
  template <class Tolerances>
  ODEFUSE_DETAIL_INLINE Vec<V, 2> radius_squared(const Tolerances& tolerances) const {
    return {wrms_norm_squared(tolerances, this->y_new, this->y_new,
                              [&](int i) { return h_ * (k_(last, i) - k_(last - 1, i)); }),
            wrms_norm_squared(tolerances, this->y_new, this->y_new,
                              [&](int i) { return h_ * combine<LastGapRow<Method>>(k_, i); })};
  }

  /// The lanes whose slope has changed by less than the fraction `steady` over the step.
  template <class Tolerances>
  ODEFUSE_DETAIL_INLINE Mask slope_is_steady(const Tolerances& tolerances, T steady) const {
    const auto square = [&](auto slope) {
      return wrms_norm_squared(tolerances, this->y_new, this->y_new, [&](int i) { return h_ * slope(i); });
    };
    return square([&](int i) { return k_(last, i) - k_(0, i); }) <
           steady * steady * square([&](int i) { return k_(last, i); });
  }

 private:
  template <int I, class Lanes, class Foreseen = Nothing>
  ODEFUSE_DETAIL_INLINE void stage(const System& system, const Lanes& lanes, const StepInterval<V>& interval,
                                   const Mask& active, State& y, const Foreseen& foreseen = {}) {
    constexpr auto c = static_cast<T>(node<Method, I>);
    each_own<State>([&](int i) { y[i] = lanes.y[i] + interval.h * combine<StageRow<Method, I>>(k_, i); });
    k_.fill(I, [&](State& slope) {
      system.evaluate(active, interval.at(T(c)), y, lanes.p, slope, foreseen, foreseen_as<Method, I>);
    });
  }

  Stages k_;
  V h_;
};

template <const auto& Given>
struct ExplicitMethod : TableauMethod<Given> {
  static_assert(fits_explicit_stepper<Given>() && Given.c[Given.step_stages - 1] == 1);
  static constexpr bool stiff = false;
  static constexpr bool check_dense = Given.check_dense;
  static constexpr double stability_limit = Given.stability_limit;
  /// It takes two stages at one time.
  static constexpr bool estimates_stiffness = Given.c[Given.step_stages - 2] == 1;
  template <class System, class V>
  using State = Stateless;
  template <class System, class V, int Stride>
  using Stepper = ExplicitStep<ExplicitMethod, System, V, Stride>;
};

}  // namespace odefuse::detail
