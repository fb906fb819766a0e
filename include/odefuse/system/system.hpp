// The user's equations as the steppers see them.
#pragma once

#include <cstdint>

#include "odefuse/system/call.hpp"
#include "odefuse/system/mass_matrix.hpp"
#include "odefuse/system/read_ahead.hpp"
#include "odefuse/system/recorded_plan.hpp"
#include "odefuse/system/row_watch.hpp"
#include "odefuse/system/signs.hpp"
#include "odefuse/system/wrappers.hpp"

namespace odefuse::detail {

template <class F, class I, class X>
concept RhsFor = CallableWith<F, I, X, X, X, Vec<X, IvpShape<I>::states>&>;

namespace write_auto_not_double_and_of_exp_of_max_not_std {

/// Can be bound to a reference but not copied, which exposes a `dy` that is taken by value.
template <class X, int N>
struct Uncopyable : Vec<X, N> {
  Uncopyable(const Uncopyable&) = delete;
  using Vec<X, N>::operator=;
};

}  // namespace write_auto_not_double_and_of_exp_of_max_not_std
using scalars::Uncopyable;

template <class F, class I, class S = ScalarOf<I>, int N = IvpShape<I>::states>
concept RightHandSide = RhsFor<F, I, S> && CallableWith<F, I, S, S, S, Uncopyable<S, N>&> &&
                        (RhsFor<F, I, TestScalar<I>> || !CallableWith<F, I, S, S, S, Vec<S, N>&&>);

/// Whether `t`, `y` and `p` may differ in type, as they do when the library differentiates or traces `F`.
template <class F, class I, class S = ScalarOf<I>, int N = IvpShape<I>::states>
concept Differentiable =
    RhsFor<F, I, TestScalar<I>> && CallableWith<F, I, S, TestScalar<I>, S, Vec<TestScalar<I>, N>&> &&
    CallableWith<F, I, TestScalar<I>, S, S, Vec<TestScalar<I>, N>&>;

template <class Diffusion, int Noises>
struct Noise {
  static constexpr int count = Noises;
  /// What the diffusion writes for `N` states.
  template <class X, int N>
  using Entries = std::conditional_t<Noises == 0, Vec<X, N>, Vec<Vec<X, Noises>, N>>;

  FunctorRef<Diffusion> diffusion;
  std::uint64_t seed;
};

template <class F, class Time, class Y, class Parameters, class Out>
ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void invoke_noinline(const F& __restrict f,
                                                                    const Time& __restrict t,
                                                                    const Y& __restrict y,
                                                                    const Parameters& __restrict p,
                                                                    Out& __restrict dy) {
  clear(dy);
  f(t, y, p, dy);
}

/// One member calls `f`, for a result in an exchange area. It is given copies of t and of a short p, so that
/// the caller's can stay in registers.
template <class Out, class F, class Time, class Y, class Parameters>
ODEFUSE_DETAIL_INLINE const Out& invoke_by_leader(const F& f, Time t, const Y& y, const Parameters& p) {
  using Team = TeamOf<Y>;
  const Borrowed<is_small<Parameters>, Parameters> given = p;
  const auto& all = whole(y);
  Out& out = exchange_area<Out, Team>(1);
  if (leads<Team>()) invoke_noinline(f, t, all, given, out);
  Team::meet();
  return out;
}

template <class F, class Time, class Y, class Parameters, class Out>
ODEFUSE_DETAIL_INLINE void invoke_in_team(const F& f, const Time& t, const Y& y, const Parameters& p,
                                          Out& dy) {
  set_lane(dy, 0, invoke_by_leader<Vec<Number<Out>, Out::size()>>(f, t, y, p));
}

template <class Jacobian, int Count>
struct HeldSparseJacobian : FunctorRef<Jacobian> {
  static constexpr int count = Count;
  const int* dense_places;  ///< of each entry
  const int* sparse_places;
};

/// A function of more parameters is long, however few its states.
inline constexpr int most_inlined_parameters = 128;

/// `Jacobian` is the user's, as a `FunctorRef` or a `HeldSparseJacobian`, and `Diffusion` a `Noise`. Either
/// may be `Nothing`.
template <class I, class F, class SparsePlan, class Jacobian, class Diffusion, class SignRule,
          class MassMatrix, class Members = Alone>
struct System {
  using Ivp = I;
  using Team = Members;
  using Signs = SignRule;
  using Mass = MassMatrix;
  using Scalar = ScalarOf<I>;
  using T = RealOf<Scalar>;
  static constexpr int N = IvpShape<I>::states;
  static constexpr int P = IvpShape<I>::parameters;
  template <class X>
  using Vector = VectorOf<X, N, Team>;
  static constexpr bool small = is_small<Vector<Scalar>>;
  static constexpr bool generic = RhsFor<F, I, TestScalar<I>>;
  static constexpr bool differentiable = Differentiable<F, I>;
  static constexpr bool has_jacobian = !std::is_same_v<Jacobian, Nothing>;
  static constexpr bool has_mass = !Mass::identity;
  static constexpr bool exact_jacobian = differentiable && !has_jacobian;
  static constexpr bool recorded = is_recorded<SparsePlan>;
  /// For f and df/dt, beside df/dy.
  static constexpr bool evaluates_graph = recorded && (N > small_size || is_team<Team>);
  static constexpr bool foresees = recorded && is_team<Team>;
  /// Whether `f`, which may be very long, is compiled just once for each set of number types.
  static constexpr bool compiled_once = (N > small_size || P > most_inlined_parameters) &&
                                        !compiling_for_gpu && !is_team<Team> && !is_unrolled<SparsePlan>;
  static constexpr bool may_read_ahead = compiled_once && generic && alignof(F) >= view_alignment;

  FunctorRef<F> f;
  SparsePlan plan;
  Jacobian jacobian;
  Diffusion noise;
  Signs signs;
  Mass mass;

  /// dy = f(t, y, p) in the `active` lanes. Components that `f` leaves alone are zero.
  /// Given what `foresee` has returned, `t` is time `number` of those.
  template <class V, class S, class Foreseen = Nothing>
  ODEFUSE_DETAIL_INLINE void evaluate(const MaskOf<V>& active, const V& t, const Vector<S>& y,
                                      const Vec<S, P>& p, Vector<S>& dy,
                                      [[maybe_unused]] const Foreseen& foreseen = {},
                                      [[maybe_unused]] int number = -1) const {
    if constexpr (small || foresees) {
      evaluate_here(active, t, y, p, dy, foreseen, number);
    } else if constexpr (!std::is_same_v<Foreseen, Nothing>) {
      if (!foreseen.ready() || number < 0) return evaluate_noinline(active, t, y, p, dy);
      MaskOf<V> failed = foreseen.evaluate(*f, number, t, y, p, dy);
      if constexpr (Signs::constrained) failed = failed || !all_finite(dy);
      if (any(failed && active)) evaluate_again(failed && active, t, y, p, dy);
    } else {
      evaluate_noinline(active, t, y, p, dy);
    }
  }

  /// `evaluate` without a call, so that the vectors can stay in registers.
  ODEFUSE_DETAIL_INLINE void evaluate_inlined(T t, const Vector<T>& y, const Vec<Scalar, P>& p,
                                              Vector<T>& dy) const {
    evaluate_here(true, t, y, p, dy);
  }

  /// For all `times()` of the step from (t, y) at once, has a team compute what depends on t alone, and a
  /// pack read its tables at t. A team's implicit methods have no use for that with derivatives, as they also
  /// call f on other types and parameters.
  template <class Method, class V, class S, class Times>
  ODEFUSE_DETAIL_INLINE auto foresee([[maybe_unused]] MaskOf<V> active, [[maybe_unused]] const V& t,
                                     [[maybe_unused]] const Vector<S>& y, [[maybe_unused]] const Vec<S, P>& p,
                                     [[maybe_unused]] Times times) const {
    if constexpr (foresees && !(Method::stiff && derivatives_of<S> > 0)) {
      return Foresight<Team, T, S>(program_for<S>(), plan.runs(program_for<S>()), times(), p);
    } else if constexpr (may_read_ahead && reads_ahead<V> && !moves_entries<S> &&
                         Method::stage_times <= ReadAheadLimits::times) {
      if constexpr (evaluates_graph) {
        if (plan.runs(program_for<S>())) active = no_lanes<V>();
      }
      return ReadAhead<V, Method::stage_times>(*f, active, t, y, p, times);
    } else {
      return Nothing{};
    }
  }

  /// The same for y'. With a mass matrix, what its independent rows leave open is from `guess`.
  template <class V, class S>
  ODEFUSE_DETAIL_INLINE void evaluate_slope(const MaskOf<V>& active, const V& t, const Vector<S>& y,
                                            const Vec<S, P>& p, [[maybe_unused]] const Vector<S>& guess,
                                            Vector<S>& slope) const {
    if constexpr (has_mass) {
      Vector<S> dy;
      evaluate(active, t, y, p, dy);
      detail::solve_for_slope(mass, dy, guess);
      slope = dy;
    } else {
      evaluate(active, t, y, p, slope);
    }
  }

  /// `evaluate` for the values of `dy` alone. Its derivatives are left with any content.
  template <class V, class S>
  ODEFUSE_DETAIL_INLINE void evaluate_values(const MaskOf<V>& active, const V& t, const Vector<S>& y,
                                             const Vec<S, P>& p, Vector<S>& dy) const {
    if constexpr (derivatives_of<S> > 0 && exact_jacobian) {
      call_noinline_if<!small>([&] {
        Vector<V> values;
        Vector<V> slopes;
        each_own<Vector<S>, unrolled_around_call<S>>([&](int i) { values[i] = y[i].value; });
        evaluate_here(active, t, values, values_of(p), slopes);
        each_own<Vector<S>, unrolled_around_call<S>>([&](int i) { dy[i].value = slopes[i]; });
      });
    } else {
      evaluate(active, t, y, p, dy);
    }
  }

  /// The same for a `Differentiable` function, with number types of the caller's choice.
  template <class Mask, class Time, class Y, class Parameters, class Out>
  ODEFUSE_DETAIL_INLINE void evaluate_mixed(const Mask& active, const Time& t, const Y& y,
                                            const Parameters& p, Out& dy) const {
    on_every_path(active, dy, [&](Out& out) { invoke(t, y, p, out); });
  }

  /// The same if `f` takes no branch on a pack. Otherwise it returns false, and `dy` is of no use.
  template <class Mask, class Time, class Y, class Parameters, class Out>
  ODEFUSE_DETAIL_INLINE bool evaluate_unless_branching(const Mask& active, const Time& t, const Y& y,
                                                       const Parameters& p, Out& dy) const {
    return runs_without_branch(active, [&] { invoke(t, y, p, dy); });
  }

  /// Has the tables that `f` reads at `search.t` enter their rows, and gives `dy` if that is `wanted`.
  /// Returns false if `f` is known to read the same tables at every t and y.
  template <class V, class S>
  ODEFUSE_DETAIL_INLINE bool watch_rows(RowSearch<V>& search, const MaskOf<V>& active, const V& t,
                                        const Vector<S>& y, const Vec<S, P>& p, [[maybe_unused]] bool wanted,
                                        Vector<S>& dy) const {
    bool may_branch = true;
    if constexpr (recorded) {
      if (plan.runs(plan.jacobian) || plan.runs(plan.values)) {
        if (!plan.reads_tables && !wanted) return false;
        may_branch = plan.may_branch;
      }
    }
    constexpr bool single = sizeof(T) == sizeof(float);
    if constexpr (generic && !Arithmetic<V>) {
      const RowWatch watch{&search, lanes_of<V>, single};
      const WatchScope scope(watch);
      evaluate_mixed(active, S(t), y, p, dy);
      return branching().happened;
    } else {
      if constexpr (lanes_of<V> > 1) dy = {};
      each_lane(active, [&](int lane) {
        RowSearch<double> own{lane_of(search.t, lane), lane_of(search.after, lane),
                              lane_of(search.direction, lane), lane_of(search.rtol, lane),
                              lane_of(search.nearest, lane)};
        const RowWatch watch{&own, 1, single};
        const Scalar time = lane_of(t, lane);
        if constexpr (!compiling_for_gpu) {
          const WatchScope scope(watch);
          Vector<Scalar> slope;
          invoke(time, lane_of(y, lane), lane_of(p, lane), slope);
          set_lane(dy, lane, slope);
        } else if constexpr (is_team<Team>) {
          Vector<Scalar> slope;
          invoke_in_team(detail::watched_copy(*f, watch), time, y, p, slope);
        } else if constexpr (FunctorRef<F>::portable && Arithmetic<V>) {
          // The compiler keeps only the lookups of this call.
          Vec<Scalar, N> slope{};
          const F copy = detail::watched_copy(*f, watch);
          copy(time, y, p, slope);
        }
        team_min<Team>(own.nearest);
        set_lane(search.nearest, lane, static_cast<T>(own.nearest));
      });
      if (compiling_for_gpu && wanted) evaluate(active, t, y, p, dy);
      return may_branch;
    }
  }

 private:
  template <class S>
  ODEFUSE_DETAIL_INLINE const auto& program_for() const {
    return derivatives_of<S> == 0 ? plan.values : plan.dual_values;
  }

  template <class Time, class Y, class Parameters, class Out>
  ODEFUSE_DETAIL_INLINE void invoke(const Time& t, const Y& y, const Parameters& p, Out& dy) const {
    if constexpr (is_team<Team>) {
      invoke_in_team(*f, t, y, p, dy);
    } else if constexpr (compiled_once) {
      invoke_noinline(*f, t, y, p, dy);
    } else {
      clear(dy);
      (*f)(t, y, p, dy);
    }
  }

  /// Stages may be negative. They are clipped only where f is otherwise not finite, as clipping puts a kink
  /// into f.
  template <class V, class S, class Foreseen = Nothing>
  ODEFUSE_DETAIL_INLINE void evaluate_here(const MaskOf<V>& active, const V& t, const Vector<S>& y,
                                           const Vec<S, P>& p, Vector<S>& dy, const Foreseen& foreseen = {},
                                           int number = -1) const {
    call(active, t, y, p, dy, foreseen, number);
    if constexpr (Signs::constrained) {
      const MaskOf<V> undefined = active && !all_finite(dy);
      if (!any(undefined)) return;
      Vector<S> clipped = y;
      Vector<S> slope;
      signs.clip(clipped);
      call_noinline([&, t, p] { call(undefined, t, clipped, p, slope); });
      assign_where(undefined, dy, slope);
    }
  }

  template <class V, class S, class Foreseen = Nothing>
  ODEFUSE_DETAIL_INLINE void call(const MaskOf<V>& active, const V& t, const Vector<S>& y, const Vec<S, P>& p,
                                  Vector<S>& dy, [[maybe_unused]] const Foreseen& foreseen = {},
                                  [[maybe_unused]] int number = -1) const {
    if constexpr (!std::is_same_v<Foreseen, Nothing>) {
      if (foreseen.ready) return foreseen.evaluate(number, y, dy);
    }
    if constexpr (foresees) {
      dy = call_apart<Borrowed<is_small<Vec<S, P>>, Vec<S, P>>, S>(t, y, p);
    } else {
      call_now(active, t, y, p, dy);
    }
  }

  /// One copy of the code for a team. It takes copies, so that the caller's vectors stay in registers.
  template <class Parameters, class S>
  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN Vector<S> call_apart(T t, Vector<S> y, Parameters p) const {
    Vector<S> dy;
    call_now(true, t, y, p, dy);
    return dy;
  }

  template <class V, class S>
  ODEFUSE_DETAIL_INLINE void call_now(const MaskOf<V>& active, const V& t, const Vector<S>& y,
                                      const Vec<S, P>& p, Vector<S>& dy) const {
    if constexpr (evaluates_graph) {
      if (plan.runs(program_for<S>())) return plan.run(program_for<S>(), t, y, p, dy);
    }
    call_lanes<generic>(active, S(t), y, p, dy,
                        [&](const auto& time, const auto& state, const auto& parameters, auto& out) {
                          invoke(time, state, parameters, out);
                        });
  }

  template <class V, class S>
  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void evaluate_noinline(const MaskOf<V>& active, const V& t,
                                                                        const Vector<S>& __restrict y,
                                                                        const Vec<S, P>& __restrict p,
                                                                        Vector<S>& __restrict dy) const {
    evaluate_here(active, t, y, p, dy);
  }

  /// Leaves the other lanes of `dy` alone.
  template <class V, class S>
  ODEFUSE_DETAIL_NOINLINE void evaluate_again(MaskOf<V> active, const V& t, const Vector<S>& y,
                                              const Vec<S, P>& p, Vector<S>& dy) const {
    Vector<S> slope;
    evaluate_noinline(active, t, y, p, slope);
    assign_where(active, dy, slope);
  }
};

}  // namespace odefuse::detail
