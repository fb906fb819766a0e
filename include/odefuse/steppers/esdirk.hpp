// The engine of the stiffly accurate ESDIRK methods.
//
// One factorisation serves all stages of a step. Its Jacobian is taken afresh for every step, at the first
// implicit stage: a new step size needs a new factorisation anyway, and that costs more. Within a step it is
// taken again wherever Newton's iteration would need more than two further corrections.
#pragma once

#include "odefuse/steppers/newton.hpp"
#include "odefuse/steppers/step.hpp"
#include "odefuse/system/step_matrix.hpp"

namespace odefuse::detail {

/// A tableau in the problem's precision, for a loop over its stages.
template <class T, int Stages>
struct EsdirkNumbers {
  T c[Stages];
  T a[Stages][Stages];
  T guess[Stages][Stages];  ///< like `a`, with the predicted slope in place of the unknown one
  T error[Stages];
};

template <class T, class Method>
inline constexpr auto esdirk_numbers = [] {
  EsdirkNumbers<T, Method::stages> numbers{};
  const auto& tableau = Method::tableau;
  for (int i = 0; i < Method::stages; ++i) {
    numbers.c[i] = static_cast<T>(tableau.c[i]);
    numbers.error[i] = static_cast<T>(tableau.error[i]);
    for (int j = 0; j < i; ++j) {
      numbers.a[i][j] = static_cast<T>(tableau.a[i][j]);
      numbers.guess[i][j] = static_cast<T>(tableau.a[i][j] + tableau.a[i][i] * tableau.predictor[i][j]);
    }
    numbers.a[i][i] = static_cast<T>(tableau.a[i][i]);
  }
  return numbers;
}();

template <class Method, class System, class V, int Stride>
class EsdirkStep : public Step<System, V> {
  using Base = Step<System, V>;
  using T = typename Base::T;
  using S = typename Base::S;
  using Mask = typename Base::Mask;
  using Closing = typename Method::Closing;
  using Numbers = EsdirkNumbers<T, Method::stages>;
  using Matrix = StepMatrix<System, V, Stride>;
  static constexpr int N = System::N;
  static constexpr int count = Method::step_stages;
  using Stages = Rows<S, N, Method::stages, System::small, Stride>;

 public:
  using State = typename Base::State;
  static constexpr int terms = Method::terms;

  Matrix matrix;

  static std::size_t arena_bytes(const System& system) {
    return Stages::arena_bytes + Matrix::arena_bytes(system);
  }

  ODEFUSE_DETAIL_INLINE EsdirkStep(const System& system, Arena<Stride>& arena)
      : matrix(system, arena), k_(arena) {}

  template <class Control, class Crew>
  ODEFUSE_DETAIL_INLINE void attempt(const System& system, const Control& control, Crew& lanes,
                                     const Clock<V>& clock, const Mask& active) {
    h_ = clock.h;
    closing_ = abs(h_) * T(Method::reach) > clock.remaining;
    shift_ = 1 / (h_ * coefficient([](const Numbers& n) { return n.a[1][1]; }));
    this->solved = active;
    this->retry = !active;
    this->y_new = lanes.y;
    k_.set(0, lanes.f);
    each<count - 1>([&](int j) { k_.fill(j + 1, [](State& slope) { clear(slope); }); });

    Linearisation at{active, clock.at(0), lanes.y};
    for (int stage = 1; stage < count; ++stage) {
      State known;
      add_stages(
          lanes.y, h_, [&](const Numbers& n, int j) { return j < stage ? n.a[stage][j] : T(0); }, known);
      // A fixed step cannot retreat from a wild prediction, so it starts from the last stage instead.
      if constexpr (Control::adaptive)
        add_stages(lanes.y, h_, [&](const Numbers& n, int j) { return n.guess[stage][j]; }, this->y_new);
      const V t = clock.at(coefficient([&](const Numbers& n) { return n.c[stage]; }));
      solve_stage(system, control, lanes, active, t, known, at);
      each<N>([&](int i) { this->f_new[i] = (this->y_new[i] - known[i]) * shift_; });
      each<count>([&](int j) {
        if (j == stage) k_.set(j, this->f_new);
      });
    }
    count_where(active && this->retry, lanes.pivot_failures);
    if constexpr (Control::adaptive) {
      State error{};
      add_stages(error, h_, [](const Numbers& n, int j) { return n.error[j]; }, error);
      this->square_error = scaled_square(control, lanes.y, this->y_new, [&](int i) { return error[i]; });
    }
  }

  template <class Control, class Crew>
  ODEFUSE_DETAIL_INLINE V prepare_interpolant(const System& system, const Control& control, Crew& lanes,
                                              const Clock<V>& clock, const Mask& /*wanted*/,
                                              const Mask& checked) {
    each<Method::stages - count>([&](int extra) {
      State filtered{};
      add_stages(filtered, shift_, [&](const Numbers& n, int j) { return n.a[count + extra][j]; }, filtered);
      matrix.solve(system, filtered);
      k_.set(count + extra, filtered);
    });
    return interpolant_error(*this, system, control, lanes, clock, checked);
  }

  template <class Out>
  ODEFUSE_DETAIL_INLINE void bubble(const Vec<V, terms>& basis, Out out) const {
    const auto weight = [&](auto j) {
      constexpr int stage = decltype(j)::value;
      return h_ * select(closing_, stage_weight<Closing, stage>(basis), stage_weight<Method, stage>(basis));
    };
    sum_bubble<Method, N>(k_, weight, out);
  }

 private:
  /// Where each lane's Jacobian is taken. Factorising all lanes again leaves those that did not move
  /// unchanged.
  struct Linearisation {
    Mask stale;
    V t;
    State y;
  };

  /// A coefficient of the method, or of the closing method in lanes where a stage would pass the next stop.
  template <class Pick>
  ODEFUSE_DETAIL_INLINE V coefficient(Pick pick) const {
    static constexpr Numbers usual = esdirk_numbers<T, Method>;
    static constexpr Numbers closing = esdirk_numbers<T, Closing>;
    return select(closing_, pick(closing), pick(usual));
  }

  /// out = base + scale sum_j weight(j) k[j]. Stages that are not yet known are zero.
  template <class Weight>
  ODEFUSE_DETAIL_INLINE void add_stages(const State& base, const V& scale, Weight weight, State& out) const {
    Vec<V, count> weights;
    each<count>(
        [&](int j) { weights[j] = scale * coefficient([&](const Numbers& n) { return weight(n, j); }); });
    each<N>([&](int i) {
      S sum = weights[0] * k_(0, i);
      each<count - 1>([&](int j) { sum += weights[j + 1] * k_(j + 1, i); });
      out[i] = base[i] + sum;
    });
  }

  /// Solves y = known + gamma h f(t, y), starting from the guess in `this->y_new`.
  template <class Control, class Crew>
  ODEFUSE_DETAIL_INLINE void solve_stage(const System& system, const Control& control, Crew& lanes,
                                         const Mask& active, const V& t, const State& known,
                                         Linearisation& at) {
    State& y = this->y_new;
    NewtonMonitor<V, Control::adaptive> newton(this->solved, control.rtol);
    for (int iteration = 0; iteration < newton.max_iterations && any(newton.pending); ++iteration) {
      const Mask fresh = at.stale && newton.pending;
      if (any(fresh)) {
        assign_where(fresh, at.t, t);
        assign_where(fresh, at.y, y);
        const Mask bad = fresh && matrix.factor({system, active, at.t, at.y, lanes.p}, shift_, control,
                                                lanes.pivot_failures);
        count_where(fresh, lanes.factorisations);
        this->retry = this->retry || bad;
        this->solved = this->solved && !bad;
        newton.pending = newton.pending && !bad;
      }
      State correction;
      system.evaluate(newton.pending, t, y, lanes.p, correction);
      count_where(newton.pending, lanes.rhs_calls);
      each<N>([&](int i) { correction[i] -= shift_ * (y[i] - known[i]); });
      // Where the Jacobian is not known to be exact, a small residual is the proof that needs none.
      constexpr bool exact = System::differentiable && !System::has_jacobian;
      Mask excused = fresh;
      if constexpr (Control::adaptive && !exact) {
        excused = sqrt(scaled_square(control, lanes.y, y, [&](int i) { return correction[i]; })) <=
                  T(newton.goal) * abs(shift_);
      }
      matrix.solve(system, correction);
      each<N>([&](int i) { assign_where(newton.pending, y[i], y[i] + correction[i]); });
      const auto size = [&](const auto& tolerance) {
        return sqrt(scaled_square(tolerance, lanes.y, y, [&](int i) { return correction[i]; }));
      };
      const V strict = size(control);
      if constexpr (!Control::adaptive) {
        // A component that should be zero holds the rounding of the others, and never settles.
        RoundingOfLargest<V> loose{0, control.rtol};
        each<N>([&](int i) {
          each_part<S>([&](int k) { loose.largest = max(loose.largest, abs(part(y[i], k))); });
        });
        excused = size(loose) <= 1;
      } else if constexpr (exact) {
        excused = fresh && strict <= T(newton.goal);
      }
      at.stale = newton.judge(strict, fresh, excused, this->solved);
    }
    this->solved = this->solved && !newton.pending;
  }

  Stages k_;
  V h_;
  V shift_;  ///< 1 / (gamma h)
  Mask closing_;
};

/// A method with a stage past the end of its step names a second tableau of the same shape, whose stages
/// stay inside, for the steps just before a hard stop.
template <const auto& Coefficients, const auto& ClosingCoefficients = Coefficients>
struct EsdirkMethod : TableauMethod<Coefficients> {
  using Closing = TableauMethod<ClosingCoefficients>;
  static constexpr bool stiff = true;
  static constexpr double reach = [] {
    double furthest = 0;
    for (const double c : Coefficients.c) furthest = c > furthest ? c : furthest;
    return furthest;
  }();
  template <int Stage>
  static constexpr bool interpolates_with = true;
  template <class System, class V, int Stride>
  using Engine = EsdirkStep<EsdirkMethod, System, V, Stride>;
};

}  // namespace odefuse::detail
