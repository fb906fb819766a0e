// Makes the state of a differential-algebraic system consistent where a lane starts, and finds its slope.
//
// It solves Q f(t, y + delta) = 0 with M delta = 0, by Newton's method with the matrix K of
// `IterationMatrix::factor_limit`. The damping is the natural monotonicity test of Deuflhard 2004, Newton
// Methods for Nonlinear Problems, 3.3. docs/numerics.md has the rest.
#pragma once

#include "odefuse/control/norm.hpp"
#include "odefuse/state/lane_state.hpp"
#include "odefuse/steppers/newton.hpp"
#include "odefuse/system/iteration_matrix.hpp"

namespace odefuse::detail {

struct ConsistencyTuning {
  static constexpr double goal = 1e-3;  ///< for the last correction, in tolerances
  static constexpr int most_iterations = 200;
  static constexpr int most_halvings = 60;  ///< of one correction
  static constexpr double nudge = 1e-3;     ///< of each state, away from a guess at which K is singular
  static constexpr double approach = 0.9;   ///< of the way to zero, for a state that must not be negative
  /// K is singular if a relative change of its entries by this many epsilons, or root epsilons if they are
  /// not exact, changes its determinant by a factor of `most_determinant_change`.
  static constexpr double exact_jitter = 128;
  static constexpr double inexact_jitter = 16;
  static constexpr double most_determinant_change = 2;
  static constexpr int inexact_iterations = 3;  ///< for derivatives, if the Jacobian is not exact
  /// A change of the state is slight within this many tolerances or, at fixed steps, this part of a step.
  static constexpr double slight_tolerances = 10;
  static constexpr double slight_part_of_step = 0.1;
  static constexpr double probe = 1e-3;  ///< of the way to the next tstop, for df/dt by differences
};

/// Completes a slope that solves the independent rows of M y' = f, by the time derivative of the algebraic
/// equations. `limit` holds the factors of K, and `f` is the right-hand side.
template <class Matrix, class System, class V, class State>
ODEFUSE_DETAIL_INLINE void complete_slope(const Matrix& limit, const Point<System, V>& at, const State& f,
                                          const StepInterval<V>& interval, State& slope) {
  State sum;
  time_derivative(at, f, interval, sum);
  at.system.mass.keep_algebraic(sum);
  at.system.mass.multiply(slope);
  each_own<State>([&](int i) { slope[i] = at.system.mass.is_algebraic(i) ? sum[i] : slope[i]; });
  limit.solve(at.system, slope);
}

/// Where the state of a lane comes from, as constraints/algebraic_restarts.hpp notes it for events.
template <class V>
struct StateOrigin {
  V stepped;  ///< 1 if y is the result of a step, and neither an action nor a start has changed it since
  auto fields(auto visit) { return visit(stepped); }
};

/// Lives while lanes start. For an ODE it does nothing.
template <class System, class V, int Stride, bool = System::has_mass>
struct Start {
  ODEFUSE_DETAIL_INLINE Start(const System& /*system*/, Arena<Stride> /*arena*/) {}
  ODEFUSE_DETAIL_INLINE void begin(const auto& /*leg*/, auto& /*batch*/, MaskOf<V>& /*starting*/) {}
  ODEFUSE_DETAIL_INLINE void conclude(auto& /*lanes*/, const MaskOf<V>& /*starting*/, auto& /*slope*/) {}
};

template <class System, class V, int Stride>
class Start<System, V, Stride, true> {
  using T = RealOf<V>;
  using S = Over<typename System::Scalar, V>;
  using Mask = MaskOf<V>;
  using Tuning = ConsistencyTuning;
  using Team = typename System::Team;
  using State = typename System::template Vector<S>;
  using Lanes = LaneState<State, System::P>;

 public:
  State given{};  ///< the state as it was before
  Mask slight{};  ///< the lanes in which it has changed by no more than a step's error explains

  ODEFUSE_DETAIL_INLINE Start(const System& system, Arena<Stride> arena)
      : system_(system), limit_(system, arena) {}

  /// Sets y and its slope, and takes the lanes that fail out of `starting`.
  template <class Leg, class Batch>
  ODEFUSE_DETAIL_INLINE void begin(const Leg& leg, Batch& batch, Mask& starting) {
    Lanes& lanes = batch.lanes;
    auto& pivots = state_of<typename Leg::template StepperState<V>>(batch.states).pivots;
    given = lanes.y;
    slight = no_lanes<V>();
    if (system_.mass.algebraic_count == 0) {
      assign_where(starting, pivots.orientation, T(system_.mass.sign));
      return assign_where(starting, lanes.f, State{});
    }
    const auto& weighted = leg.controller.tolerances(batch);
    const auto& tolerances = unweighted(weighted);
    call_noinline([&] {
      solve_values(tolerances, lanes, starting);
      const V sign = limit_.determinant_sign(system_, 1);
      assign_where(starting, pivots.orientation,
                   system_.mass.algebraic_count % 2 == 0 ? sign : sign * lanes.time.direction);
      State slope{};
      solve_derivatives_and_slope(lanes, starting, slope);
      assign_where(starting, lanes.f, slope);
      slight = starting;
      each_own<State>([&](int i) {
        V most = T(Tuning::slight_tolerances) * tolerance_at(tolerances, i, abs(value_of(lanes.y[i])));
        if constexpr (!Leg::Controller::adaptive)
          most += T(Tuning::slight_part_of_step) * lanes.h * abs(value_of(slope[i]));
        slight = slight && abs(value_of(lanes.y[i]) - value_of(given[i])) <= most;
      });
      team_all<Team>(slight);
    });
  }

  /// Parts may have changed the derivatives of y since `begin`.
  ODEFUSE_DETAIL_INLINE void conclude([[maybe_unused]] Lanes& lanes, [[maybe_unused]] const Mask& starting,
                                      [[maybe_unused]] State& slope) {
    if constexpr (derivatives_of<S> > 0) {
      if (system_.mass.algebraic_count > 0)
        call_noinline([&] { solve_derivatives_and_slope(lanes, starting, slope); });
    }
  }

 private:
  /// Leaves the factors of K at the solution. A lane that fails keeps its state.
  template <class Tolerances>
  ODEFUSE_DETAIL_INLINE void solve_values(const Tolerances& tolerances, Lanes& lanes, Mask& starting) {
    const V t = lanes.time.rhs_time();
    State y = lanes.y;
    State linearised = y;
    Mask pending = starting;
    Mask solved = no_lanes<V>();
    Mask nudged = no_lanes<V>();
    const auto factor = [&](T jitter) {
      call_noinline([&] {
        limit_.factor_limit(Point<System, V>{system_, starting, t, linearised, lanes.p}, tolerances, jitter);
      });
    };
    for (int iteration = 0; iteration < Tuning::most_iterations && any(pending); ++iteration) {
      factor(0);
      count_where(pending, lanes.work.factorisations);
      State delta;
      const Mask defined = find_correction(lanes, pending, y, delta);
      lanes.set_phase(pending && !defined, Phase::ended_with(Status::non_finite));
      pending = pending && defined;
      const Mask regular = all_finite(values_of(delta)) && isfinite(log_determinant());
      const Mask to_nudge = pending && !regular && !nudged;
      pending = pending && (regular || to_nudge);
      const Mask done = damp(tolerances, lanes, pending, regular, delta, y);
      // A root that was reached with the matrix of another point needs one more round.
      Mask matrix_is_current = !no_lanes<V>();
      each_own<State>([&](int i) {
        matrix_is_current = matrix_is_current && value_of(linearised[i]) == value_of(previous_[i]);
      });
      team_all<Team>(matrix_is_current);
      solved = solved || (done && matrix_is_current);
      pending = pending && !solved;
      nudged = nudged || to_nudge;
      assign_where(pending, linearised, y);
      if (any(to_nudge)) nudge(to_nudge, linearised);
    }
    // An iteration that fails may end where K happens to be singular, so the index is judged near its guess.
    const Mask tested = starting && lanes.phase == Phase::starting;
    if (const Mask failed = tested && !solved; any(failed)) {
      assign_where(failed, linearised, lanes.y);
      nudge(failed, linearised);
      factor(0);
      lanes.set_phase(failed, Phase::ended_with(Status::inconsistent));
    }
    const V plain = log_determinant();
    Mask singular = tested && !isfinite(plain);
    if (!System::Mass::diagonal_only || system_.mass.algebraic_count > 1) {
      factor(System::exact_jacobian ? T(Tuning::exact_jitter) * epsilon<T>
                                    : T(Tuning::inexact_jitter) * root_epsilon<T>);
      singular = tested && !(abs(log_determinant() - plain) < log(T(Tuning::most_determinant_change)));
      if constexpr (!System::exact_jacobian) factor(0);
    }
    lanes.set_phase(singular, Phase::ended_with(Status::high_index));
    starting = solved && !singular;
    system_.signs.clip_within(y, tolerances);
    if constexpr (System::Signs::constrained) {
      const Mask negative = starting && system_.signs.violated_by(y) && !system_.signs.violated_by(lanes.y);
      lanes.set_phase(negative, Phase::ended_with(Status::inconsistent));
      starting = starting && !negative;
    }
    assign_where(starting, lanes.y, y);
  }

  /// Moves `y` by as much of `delta` as passes the test, in the lanes that are `pending` and `regular`.
  /// Returns those that have converged, and takes those that cannot go on out of `pending`.
  template <class Tolerances>
  ODEFUSE_DETAIL_INLINE Mask damp(const Tolerances& tolerances, Lanes& lanes, Mask& pending,
                                  const Mask& regular, const State& delta, State& y) {
    constexpr DualParts<1> values{0};
    previous_ = y;
    const auto moved = [&](const V& part) {
      State next = previous_;
      each_own<State>([&](int i) { dual_part(next[i], 0) += part * value_of(delta[i]); });
      return next;
    };
    const State target = moved(1);
    const auto size = [&](const auto& tolerance, const State& x) {
      return sqrt(wrms_norm_squared(tolerance, previous_, target, [&](int i) { return x[i]; }, values));
    };
    const V whole = size(tolerances, delta);
    Mask done = pending && regular && whole <= T(Tuning::goal);
    assign_where(done, y, target);
    Mask searching = pending && regular && !done;
    V part = longest_part(tolerances, target);
    for (int halving = 0; halving < Tuning::most_halvings && any(searching); ++halving) {
      const State trial = moved(part);
      State next;
      find_correction(lanes, searching, trial, next);
      const V left = size(tolerances, next);
      Mask better = searching && left <= (1 - part / 4) * whole && left < whole;
      // What remains is the rounding of the equations, if no part of a correction within the tolerance helps.
      Mask negligible = whole <= 1 && part / 2 * whole <= T(Tuning::goal);
      if constexpr (!Tolerances::adaptive) {
        // With no atol, a state that is still 0 makes `left` infinite.
        const RoundingOfLargest<V> coarse(target, values, T(root_epsilon<T>));
        const V before = size(coarse, delta);
        better = better || (searching && before > 1 && size(coarse, next) < (1 - part / 4) * before);
        negligible = before <= 1;
      }
      assign_where(better, y, trial);
      searching = searching && !better;
      part *= T(0.5);
      const Mask noise = searching && left >= 0 && negligible;
      done = done || noise;
      searching = searching && !noise;
    }
    pending = pending && !searching;
    return done;
  }

  /// The part of the way to `target` that keeps positive states so. One that has all but reached zero is let
  /// go, as the way to a root may lead through negative values.
  template <class Tolerances>
  ODEFUSE_DETAIL_INLINE V longest_part([[maybe_unused]] const Tolerances& tolerances,
                                       [[maybe_unused]] const State& target) const {
    V part = 1;
    if constexpr (System::Signs::constrained) {
      each_own<State>([&](int i) {
        const V& from = value_of(previous_[i]);
        const V& to = value_of(target[i]);
        const V negligible = T(Tuning::goal) * tolerance_at(tolerances, i, abs(to - from));
        if (system_.signs.has(i))
          assign_where(from > negligible && to < -negligible, part,
                       min(part, T(Tuning::approach) * from / (from - to)));
      });
      team_min<Team>(part);
    }
    return part;
  }

  /// The values of Newton's correction at `y`. Returns the lanes in which f is finite.
  ODEFUSE_DETAIL_INLINE Mask find_correction(Lanes& lanes, const Mask& active, const State& y, State& delta) {
    Mask defined;
    call_noinline([&] {
      system_.evaluate(active, lanes.time.rhs_time(), y, lanes.p, delta);
      count_where(active, lanes.work.rhs_calls);
      defined = all_finite(values_of(delta));
      system_.mass.keep_algebraic(delta);
      limit_.template solve_parts<0, 1>(system_, delta);
    });
    return defined;
  }

  ODEFUSE_DETAIL_INLINE static void nudge(const Mask& where, State& y) {
    V least = 1;
    each_own<State>(
        [&](int i) { assign_where(value_of(y[i]) != 0, least, min(least, abs(value_of(y[i])))); });
    team_min<Team>(least);
    each_own<State>([&](int i) {
      V& x = dual_part(y[i], 0);
      assign_where(where, x, x + T(Tuning::nudge) * (2 + irregular<T>(i)) * select(x == 0, least, x));
    });
  }

  ODEFUSE_DETAIL_INLINE V log_determinant() const {
    V sum = 0;
    limit_.each_inverse_pivot(system_, [&](int /*i*/, const V& inverse) { sum -= log(abs(inverse)); });
    team_sum<Team>(sum);
    return sum;
  }

  ODEFUSE_DETAIL_INLINE void solve_derivatives_and_slope(Lanes& lanes, const Mask& starting, State& slope) {
    constexpr int K = derivatives_of<S>;
    constexpr int rounds = K == 0 ? 0 : System::exact_jacobian ? 1 : Tuning::inexact_iterations;
    const V t = lanes.time.rhs_time();
    State f;
    for (int round = 0;; ++round) {
      system_.evaluate(starting, t, lanes.y, lanes.p, f);
      count_where(starting, lanes.work.rhs_calls);
      if (round == rounds) break;
      if constexpr (K > 0) {
        system_.mass.keep_algebraic(f);
        limit_.template solve_parts<1, K>(system_, f);
        each_own<State>([&](int i) {
          each<K>(
              [&](int k) { assign_where(starting, lanes.y[i].grad[k], lanes.y[i].grad[k] + f[i].grad[k]); });
        });
      }
    }
    const V remaining = abs(lanes.time.distance_to(lanes.time.next_tstop));
    const V probe = T(Tuning::probe) * select(isfinite(remaining), remaining, max(abs(t), T(1)));
    slope = f;
    system_.mass.divide(slope);
    complete_slope(limit_, Point<System, V>{system_, starting, t, lanes.y, lanes.p}, f,
                   lanes.time.interval(select(lanes.h > 0, min(lanes.h, remaining), probe), remaining),
                   slope);
  }

  const System& system_;
  IterationMatrix<System, V, Stride> limit_;
  State previous_{};  ///< the iterate before the last correction
};

}  // namespace odefuse::detail
