// The stepper of the stiffly accurate ESDIRK methods.
#pragma once

#include "odefuse/steppers/algebraic_check.hpp"
#include "odefuse/steppers/stage_solver.hpp"
#include "odefuse/steppers/step.hpp"

namespace odefuse::detail {

/// Like the stage's row of `a`, with the predicted slope in place of the unknown one.
template <class Method, int Stage>
struct GuessRow {
  static constexpr int count = Stage;
  template <int J>
  static constexpr double weight =
      Method::tableau.a[Stage][J] + Method::tableau.a[Stage][Stage] * Method::tableau.predictor[Stage][J];
};

template <class Method>
struct RoughnessRow {
  static constexpr int count = Method::step_stages;
  template <int J>
  static constexpr double weight = Method::tableau.roughness[J];
};

/// `Kept` is a `KeptJacobian`, or `Stateless`.
template <class V, class Pivots, class Kept>
struct EsdirkHistory {
  Pivots pivots;
  V roughness;  ///< the squared norm in the last step that was found smooth
  V h;          ///< the size of that step
  Kept jacobian;

  auto fields(auto visit) { return visit(pivots, roughness, h, jacobian); }

  ODEFUSE_DETAIL_INLINE void reset(int lane, const auto& info) {
    pivots.reset(lane, info);
    set_lane(roughness, lane, 0);
    set_lane(h, lane, 1);
    jacobian.reset(lane, info);
  }

  ODEFUSE_DETAIL_INLINE void lose_arena() {
    if constexpr (!std::is_same_v<Kept, Stateless>) jacobian.stored = 0;
  }
};

template <class Method, class System, class V, int Stride>
class EsdirkStep : public Step<System, V> {
  using Base = Step<System, V>;
  using T = typename Base::T;
  using S = typename Base::S;
  using Mask = typename Base::Mask;
  using Closing = typename Method::Closing;
  using Matrix = IterationMatrix<System, V, Stride, keeps_jacobian<System>>;
  static constexpr int count = Method::step_stages;
  using Stages = StagesOf<Method, System, V, Stride>;

 public:
  using State = typename Base::State;
  static constexpr int dense_terms = Method::dense_terms;
  static constexpr int kept_stages = count;

  Matrix matrix;

  ODEFUSE_DETAIL_INLINE static constexpr std::size_t arena_bytes(int sparse_entries) {
    return Stages::arena_bytes + Matrix::arena_bytes(sparse_entries);
  }

  ODEFUSE_DETAIL_INLINE EsdirkStep(const System& system, Arena<Stride>& arena)
      : Base(system), matrix(system, arena), k_(arena) {}

  template <class Tolerances, class Lanes>
  ODEFUSE_DETAIL_INLINE void attempt(const System& system, const Tolerances& tolerances, const Lanes& lanes,
                                     const StepInterval<V>& interval, const Mask& active) {
    static_assert(LinearSolver<Matrix, System, V, Tolerances>);
    h_ = interval.h;
    closing_ = abs(h_) * T(Method::reach) > interval.remaining;
    inv_gamma_h_ = 1 / (h_ * weight<StageRow<Method, 1>, StageRow<Closing, 1>, 1>());
    if constexpr (!Tolerances::adaptive) this->y_new = lanes.y;
    k_.set(0, lanes.f);

    StageSolver solver(system, tolerances, lanes, matrix, active, interval.at(0), inv_gamma_h_);
    const auto foreseen = system.template foresee<Method>(active, interval.at(0), lanes.y, lanes.p, [&] {
      Vec<V, count - 1> times;
      static_for<count - 1>([&](auto j) {
        times[j.value] = interval.at(this->template fraction_of<decltype(j)::value + 1>());
      });
      return times;
    });
    State known{};
    // A loop, so that there is one copy of the iteration.
    for (int stage = 1; stage < count; ++stage) {
      renew(h_);
      renew(closing_);
      V fraction = 0;
      static_for<count - 1>([&](auto j) {
        constexpr int I = decltype(j)::value + 1;
        if (stage != I) return;
        begin_stage<I, Tolerances::adaptive>(lanes.y, known);
        fraction = this->template fraction_of<I>();
      });
      solver.solve(interval.at(fraction), known, this->y_new, foreseen, stage - 1);
    }
    each_own<State>(
        [&](int i) { k_.set(count - 1, i, this->f_new[i] = (this->y_new[i] - known[i]) * inv_gamma_h_); });
    this->solved = solver.solved;
    this->retry = solver.retry;
    count_where(solver.retry, lanes.own.pivots.failures);
    if constexpr (Tolerances::adaptive) {
      [[maybe_unused]] Mask outdated{};
      if constexpr (keeps_jacobian<System>)
        outdated = solver.review_jacobian(interval.at(1), known, this->y_new);
      const auto errors = weights<ErrorRow<Method>, ErrorRow<Closing>>(h_);
      if constexpr (Method::filter_error) {
        // As in Hosea and Shampine 1996, Appl. Numer. Math. 20, 21.
        each_own<State>([&](int i) { known[i] = sum(errors, i); });
        system.mass.multiply(known);
        matrix.filter(system, known);
      }
      this->error_norm_squared = wrms_norm_squared(tolerances, lanes.y, this->y_new, [&](int i) {
        return Method::filter_error ? known[i] : sum(errors, i);
      });
      if constexpr (keeps_jacobian<System>)
        assign_where(outdated, this->error_norm_squared,
                     max(this->error_norm_squared,
                         T(KeptJacobianTuning::error_on_mismatch * KeptJacobianTuning::error_on_mismatch)));
      const Mask passing = this->solved && this->error_norm_squared <= 1;
      this->doubtful = passing && solver.refreshed;
      if constexpr (Method::has_roughness)
        this->doubtful = this->doubtful || find_rough(system, tolerances, lanes, passing, known);
      if constexpr (System::has_mass) {
        if (system.mass.algebraic_count == 0 || !any(passing)) return;
        const V t_end = interval.at(1);
        const Point<System, V> end{system, passing, t_end, this->y_new, lanes.p};
        State& f_end = known;
        system.evaluate(passing, end.t, end.y, end.p, f_end, foreseen, count - 2);
        count_where(passing, lanes.work.rhs_calls);
        check_algebraic(matrix, solver.linearised_at(), end, f_end, tolerances, lanes,
                        this->error_norm_squared);
      }
    }
  }

  ODEFUSE_DETAIL_INLINE S stage(int j, int i) const { return k_(j, i); }
  ODEFUSE_DETAIL_INLINE Mask closing() const { return closing_; }

  /// Rounds the size that the controller proposes after this step, so that the factors serve again.
  template <class Lanes>
    requires keeps_factors<System, V, Stride>
  ODEFUSE_DETAIL_INLINE V round_size(const Lanes& lanes, V proposed) const {
    const V size = abs(h_);
    if (lanes.own.jacobian.age == 0 || proposed > T(KeptJacobianTuning::hold_below_growth) * size)
      return proposed;
    return proposed >= size ? size : min(proposed, T(KeptJacobianTuning::least_shrinking) * size);
  }

  template <class Tolerances, class Lanes>
  ODEFUSE_DETAIL_INLINE V prepare_dense(const System& system, const Tolerances& tolerances,
                                        const Lanes& lanes, const StepInterval<V>& interval,
                                        const Mask& /*wanted*/, const Mask& checked) {
    static_for<Method::stages - count>([&](auto extra) {
      constexpr int I = count + decltype(extra)::value;
      const auto row = weights<StageRow<Method, I>, StageRow<Closing, I>, count>(inv_gamma_h_);
      k_.fill(I, [&](State& filtered) {
        each_own<State>([&](int i) { filtered[i] = sum(row, i); });
        system.mass.multiply(filtered);
        matrix.solve(system, filtered);
      });
    });
    const V error = interpolant_error(*this, system, tolerances, lanes, interval, checked);
    if constexpr (Method::has_roughness && Tolerances::adaptive)
      remember_roughness(lanes, checked && error <= 1);
    return error;
  }

  ODEFUSE_DETAIL_INLINE void defect_to_error(const System& system, State& defect) const {
    matrix.solve(system, defect);
  }

  template <class Out>
  ODEFUSE_DETAIL_INLINE void dense(const Vec<V, dense_terms>& basis, Out out) const {
    const auto of_stage = [&](auto j) {
      constexpr int stage = decltype(j)::value;
      return h_ * select(closing_, stage_weight<Closing, stage>(basis), stage_weight<Method, stage>(basis));
    };
    sum_dense<Method, State>(k_, of_stage, out);
  }

 private:
  static constexpr double least_roughness = 3;  ///< in tolerances
  static constexpr double roughness_growth = 3;
  static constexpr double most_trusted_step_ratio = 1.3;

  /// An error estimate can be all but blind to a jump or a kink of f in a part of the step. A difference of
  /// the stages of one order less is not. Returns the lanes in which it has grown more than h explains.
  template <class Tolerances, class Lanes>
  ODEFUSE_DETAIL_INLINE Mask find_rough(const System& system, const Tolerances& tolerances,
                                        const Lanes& lanes, const Mask& passing, State& scratch) {
    const auto row = weights<RoughnessRow<Method>, RoughnessRow<Closing>>(h_ * inv_gamma_h_);
    each_own<State>([&](int i) { scratch[i] = sum(row, i); });
    system.mass.multiply(scratch);
    matrix.solve(system, scratch);  // This drops the stiff components, in which a jump decays.
    roughness_ = wrms_norm_squared(tolerances, lanes.y, this->y_new, [&](int i) { return scratch[i]; });
    const V growth = pow(min(h_ / lanes.own.h, T(most_trusted_step_ratio)), 2 * (Method::error_order - 1));
    const V expected = T(roughness_growth * roughness_growth) * growth * lanes.own.roughness;
    const Mask rough = passing && roughness_ > max(expected, T(least_roughness * least_roughness));
    remember_roughness(lanes, passing && !rough);
    return rough;
  }

  ODEFUSE_DETAIL_INLINE void remember_roughness(const auto& lanes, const Mask& smooth) const {
    assign_where(smooth, lanes.own.roughness, roughness_);
    assign_where(smooth, lanes.own.h, h_);
  }

  template <int I>
  ODEFUSE_DETAIL_INLINE V fraction_of() const {
    return select(closing_, T(node<Closing, I>), T(node<Method, I>));
  }

  /// A weight of the method, or of the closing method in lanes where a stage would pass the next tstop.
  template <class Row, class ClosingRow, int J>
  ODEFUSE_DETAIL_INLINE V weight() const {
    constexpr auto usual = static_cast<T>(Row::template weight<J>);
    constexpr auto closing = static_cast<T>(ClosingRow::template weight<J>);
    return usual == closing ? V(usual) : select(closing_, T(closing), T(usual));
  }

  template <class Row, class ClosingRow, int Count = Row::count>
  ODEFUSE_DETAIL_INLINE Vec<V, Count> weights(const V& scale) const {
    Vec<V, Count> row;
    static_for<Count>([&](auto j) { row[j.value] = scale * weight<Row, ClosingRow, decltype(j)::value>(); });
    return row;
  }

  /// Component `i` of the first stages, each times its weight.
  template <int Count>
  ODEFUSE_DETAIL_INLINE S sum(const Vec<V, Count>& row, int i) const {
    S total = row[0] * k_(0, i);
    each<Count - 1>([&](int j) { total += row[j + 1] * k_(j + 1, i); });
    return total;
  }

  /// Keeps the slope of the stage that `known` and `y_new` hold, and makes them the explicit part and the
  /// guess of stage `I`. A fixed step cannot be retried, so its guess is the last stage, not an
  /// extrapolation.
  template <int I, bool Predict>
  ODEFUSE_DETAIL_INLINE void begin_stage(const State& y0, State& known) {
    const auto row = weights<StageRow<Method, I>, StageRow<Closing, I>>(h_);
    [[maybe_unused]] const auto guess = weights<GuessRow<Method, I>, GuessRow<Closing, I>>(h_);
    each_own<State>([&](int i) {
      if constexpr (I > 1) k_.set(I - 1, i, (this->y_new[i] - known[i]) * inv_gamma_h_);
      const S explicit_part = y0[i] + sum(row, i);
      if constexpr (Predict) this->y_new[i] = y0[i] + sum(guess, i);
      known[i] = explicit_part;
    });
  }

  Stages k_;
  V h_;
  V inv_gamma_h_;  ///< 1 / (gamma h)
  V roughness_;
  Mask closing_;
};

/// A method with a stage past the end of its step names a second tableau of the same shape, whose stages
/// stay inside, for the steps just before a tstop.
template <const auto& Given, const auto& ClosingGiven = Given>
struct EsdirkMethod : TableauMethod<Given> {
  using Closing = TableauMethod<ClosingGiven>;
  static_assert(fits_esdirk_stepper<Given, Given.step_stages>() && Given.c[Given.step_stages - 1] == 1);
  static_assert(fits_esdirk_stepper<ClosingGiven, Given.step_stages>() && stages_stay_inside<ClosingGiven>());
  static constexpr bool stiff = true;
  static constexpr bool estimates_stiffness = false;
  template <class System, class V>
  using State = EsdirkHistory<
      V, PivotHistoryOf<System, V>,
      std::conditional_t<keeps_jacobian<System>, KeptJacobian<typename Step<System, V>::State>, Stateless>>;
  static constexpr bool doubts_steps = true;
  static constexpr bool iterates = true;
  /// One for each stage, as they depend on `Closing`.
  static constexpr int stage_times = Given.step_stages - 1;
  static constexpr bool infers_slope = true;  ///< `f_new` is a difference of states over h, not a value of f
  static constexpr bool has_roughness = Given.roughness[0] != 0;
  static constexpr double reach = furthest_node(Given.c);
  static constexpr bool filter_error = Given.filter_error;
  template <int Stage>
  static constexpr bool interpolates_with = true;
  template <class System, class V, int Stride>
  using Stepper = EsdirkStep<EsdirkMethod, System, V, Stride>;
};

}  // namespace odefuse::detail
