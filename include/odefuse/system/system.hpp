// The user's equations as the steppers see them.
#pragma once

#include <cstdint>

#include "odefuse/system/call.hpp"
#include "odefuse/system/mass_matrix.hpp"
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

template <class Jacobian, int Count>
struct HeldSparseJacobian : FunctorRef<Jacobian> {
  static constexpr int count = Count;
  const int* dense_places;  ///< of each entry
  const int* sparse_places;
};

/// `Jacobian` is the user's, as a `FunctorRef` or a `HeldSparseJacobian`, and `Diffusion` a `Noise`. Either
/// may be `Nothing`.
template <class I, class F, class SparsePlan, class Jacobian, class Diffusion, class SignRule,
          class MassMatrix>
struct System {
  using Ivp = I;
  using Signs = SignRule;
  using Mass = MassMatrix;
  using Scalar = ScalarOf<I>;
  using T = RealOf<Scalar>;
  static constexpr int N = IvpShape<I>::states;
  static constexpr int P = IvpShape<I>::parameters;
  static constexpr bool small = N * (derivatives_of<Scalar> + 1) <= small_size;
  static constexpr bool generic = RhsFor<F, I, TestScalar<I>>;
  static constexpr bool differentiable = Differentiable<F, I>;
  static constexpr bool has_jacobian = !std::is_same_v<Jacobian, Nothing>;
  static constexpr bool has_mass = !Mass::identity;
  static constexpr bool exact_jacobian = differentiable && !has_jacobian;
  static constexpr bool recorded = is_recorded<SparsePlan>;
  static constexpr bool evaluates_graph = recorded && N > small_size;  ///< for f and df/dt, beside df/dy
  /// Whether `f`, which may be very long, is compiled just once for each set of number types.
  static constexpr bool compiled_once = N > small_size && !compiling_for_gpu && !is_unrolled<SparsePlan>;

  FunctorRef<F> f;
  SparsePlan plan;
  Jacobian jacobian;
  Diffusion noise;
  Signs signs;
  Mass mass;

  /// dy = f(t, y, p) in the `active` lanes. Components that `f` leaves alone are zero.
  template <class V, class S>
  ODEFUSE_DETAIL_INLINE void evaluate(const MaskOf<V>& active, const V& t, const Vec<S, N>& y,
                                      const Vec<S, P>& p, Vec<S, N>& dy) const {
    if constexpr (small) {
      evaluate_here(active, t, y, p, dy);
    } else {
      evaluate_noinline(active, t, y, p, dy);
    }
  }

  /// The same for y'. With a mass matrix, what its independent rows leave open is from `guess`.
  template <class V, class S>
  ODEFUSE_DETAIL_INLINE void evaluate_slope(const MaskOf<V>& active, const V& t, const Vec<S, N>& y,
                                            const Vec<S, P>& p, [[maybe_unused]] const Vec<S, N>& guess,
                                            Vec<S, N>& slope) const {
    if constexpr (has_mass) {
      Vec<S, N> dy;
      evaluate(active, t, y, p, dy);
      detail::solve_for_slope(mass, dy, guess);
      slope = dy;
    } else {
      evaluate(active, t, y, p, slope);
    }
  }

  /// `evaluate` for the values of `dy` alone. Its derivatives are left with any content.
  template <class V, class S>
  ODEFUSE_DETAIL_INLINE void evaluate_values(const MaskOf<V>& active, const V& t, const Vec<S, N>& y,
                                             const Vec<S, P>& p, Vec<S, N>& dy) const {
    if constexpr (derivatives_of<S> > 0 && exact_jacobian) {
      call_noinline_if<!small>([&] {
        Vec<V, N> values;
        Vec<V, N> slopes;
        each<N, unrolled_around_call<S>>([&](int i) { values[i] = y[i].value; });
        evaluate_here(active, t, values, values_of(p), slopes);
        each<N, unrolled_around_call<S>>([&](int i) { dy[i].value = slopes[i]; });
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

  /// Has the tables that `f` reads at `search.t` enter their rows, and gives `dy` if that is `wanted`.
  /// Returns false if `f` is known to read the same tables at every t and y.
  template <class V, class S>
  ODEFUSE_DETAIL_INLINE bool watch_rows(RowSearch<V>& search, const MaskOf<V>& active, const V& t,
                                        const Vec<S, N>& y, const Vec<S, P>& p, [[maybe_unused]] bool wanted,
                                        Vec<S, N>& dy) const {
    if constexpr (recorded) {
      if (plan.runs(plan.jacobian) && !plan.reads_tables && !wanted) return false;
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
        Vec<Scalar, N> slope{};
        if constexpr (!compiling_for_gpu) {
          const WatchScope scope(watch);
          invoke(time, lane_of(y, lane), lane_of(p, lane), slope);
          set_lane(dy, lane, slope);
        } else if constexpr (FunctorRef<F>::portable && Arithmetic<V>) {
          // The compiler keeps only the lookups of this call.
          const F copy = detail::watched_copy(*f, watch);
          copy(time, y, p, slope);
        }
        set_lane(search.nearest, lane, static_cast<T>(own.nearest));
      });
      if (compiling_for_gpu && wanted) evaluate(active, t, y, p, dy);
      return true;
    }
  }

 private:
  template <class Time, class Y, class Parameters, class Out>
  ODEFUSE_DETAIL_INLINE void invoke(const Time& t, const Y& y, const Parameters& p, Out& dy) const {
    if constexpr (compiled_once) {
      invoke_noinline(*f, t, y, p, dy);
    } else {
      clear(dy);
      (*f)(t, y, p, dy);
    }
  }

  /// Stages may be negative. They are clipped only where f is otherwise not finite, as clipping puts a kink
  /// into f.
  template <class V, class S>
  ODEFUSE_DETAIL_INLINE void evaluate_here(const MaskOf<V>& active, const V& t, const Vec<S, N>& y,
                                           const Vec<S, P>& p, Vec<S, N>& dy) const {
    call(active, t, y, p, dy);
    if constexpr (Signs::constrained) {
      const MaskOf<V> undefined = active && !all_finite(dy);
      if (!any(undefined)) return;
      Vec<S, N> clipped = y;
      Vec<S, N> slope;
      signs.clip(clipped);
      call_noinline([&, t, p] { call(undefined, t, clipped, p, slope); });
      assign_where(undefined, dy, slope);
    }
  }

  template <class V, class S>
  ODEFUSE_DETAIL_INLINE void call(const MaskOf<V>& active, const V& t, const Vec<S, N>& y, const Vec<S, P>& p,
                                  Vec<S, N>& dy) const {
    if constexpr (evaluates_graph) {
      const Program<T>& program = derivatives_of<S> == 0 ? plan.values : plan.dual_values;
      if (plan.runs(program)) return run_program<SparsePlan::stride>(program, t, y, p, dy.data(), N);
    }
    call_lanes<generic>(active, S(t), y, p, dy,
                        [&](const auto& time, const auto& state, const auto& parameters, auto& out) {
                          invoke(time, state, parameters, out);
                        });
  }

  template <class V, class S>
  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void evaluate_noinline(const MaskOf<V>& active, const V& t,
                                                                        const Vec<S, N>& __restrict y,
                                                                        const Vec<S, P>& __restrict p,
                                                                        Vec<S, N>& __restrict dy) const {
    evaluate_here(active, t, y, p, dy);
  }
};

}  // namespace odefuse::detail
