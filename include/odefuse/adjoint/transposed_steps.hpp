// The transpose of the linearised step of each family of methods: the discrete adjoint (Sandu 2006, ICCS,
// LNCS 3994, 550). Each takes the derivatives of the loss by y1 and by the last slope to those by y0 and the
// first. `by_x` stands for the derivative of the loss by x.
#pragma once

#include "odefuse/adjoint/backward_view.hpp"
#include "odefuse/steppers/esdirk.hpp"
#include "odefuse/steppers/explicit.hpp"
#include "odefuse/steppers/rosenbrock.hpp"

namespace odefuse::detail {

/// The weights with which later stages read stage `Stage`.
template <class Method, int Stage>
struct StageColumn {
  static constexpr int count = Method::stages;
  template <int I>
  static constexpr double weight = I > Stage ? Method::tableau.a[I][Stage] : 0;
};

/// Sums all stages but the first.
template <class Method>
struct LaterStages {
  static constexpr int count = Method::stages;
  template <int I>
  static constexpr double weight = I > 0 ? 1 : 0;
};

/// The same as `StageColumn` for the couplings of a Rosenbrock method.
template <class Method, int Stage>
struct CouplingColumn {
  static constexpr int count = Method::stages;
  template <int I>
  static constexpr double weight = I > Stage ? CouplingRow<Method, I>::template weight<Stage> : 0;
};

/// Two rows of values for each stage, in the room that the forward pass has for one row with its probe.
template <class View, class Method = typename std::remove_cvref_t<decltype(View::leg)>::Method>
class StagePairs {
  using V = typename View::V;
  using Storage = Rows<typename View::State, 2 * Method::stages, View::System::small, View::stride>;

 public:
  template <int First>
  struct Half {
    Storage& rows;

    ODEFUSE_DETAIL_INLINE V operator()(int stage, int i) const { return rows(First + stage, i); }
    ODEFUSE_DETAIL_INLINE void set(int stage, int i, const V& x) const { rows.set(First + stage, i, x); }
    ODEFUSE_DETAIL_INLINE void add(int stage, int i, const V& x) const {
      set(stage, i, (*this)(stage, i) + x);
    }
    ODEFUSE_DETAIL_INLINE void fill(int stage, auto write) const { rows.fill(First + stage, write); }
  };

  ODEFUSE_DETAIL_INLINE explicit StagePairs(Arena<View::stride>& arena) : rows_(arena) {}

  ODEFUSE_DETAIL_INLINE Half<0> first() { return {rows_}; }
  ODEFUSE_DETAIL_INLINE Half<Method::stages> second() { return {rows_}; }

 private:
  Storage rows_;
};

/// Component `i` of what the terms of the interpolant give to a stage.
template <class Method, int Stage, class State, int Terms>
ODEFUSE_DETAIL_INLINE auto dense_share(const Vec<State, Terms>& by_terms, int i) {
  Vec<typename State::value_type, Terms> component;
  each<Terms>([&](int m) { component[m] = by_terms[m][i]; });
  return stage_weight<Method, Stage>(component);
}

/// The stages that the checkpoint lacks are computed again.
template <class Method, class View>
ODEFUSE_DETAIL_INLINE void transpose_explicit_step(View& view, Arena<View::stride> arena) {
  using V = typename View::V;
  using T = RealOf<V>;
  using State = typename View::State;
  constexpr int last = Method::step_stages - 1;
  const V& h = view.interval.h;
  State y0;
  State by_y0;
  State by_y1;
  Vec<State, Method::dense_terms> by_terms;
  view.read_row(0, y0);
  const int kept = on_cpu<typename View::Team, View::stride> ? view.pullbacks.kept_stages : 0;
  const auto dense = view.split_cotangents(1 + kept, by_y0, by_y1, by_terms);
  StagePairs<View> pairs(arena);
  const auto k = pairs.first();
  const auto inputs = pairs.second();  // Each gives way to the derivative by it.
  const auto foreseen = view.leg.system.template foresee<Method>(
      kept > 0 ? no_lanes<V>() : view.active, view.interval.at(0), y0, view.p,
      [&] { return stage_times<Method>(view.interval); });
  if constexpr (is_team<typename View::Team>)
    foresee<typename View::Team>(view.pullbacks.whole.program,
                                 at_place<V, typename View::Team>(view.pullbacks.whole.program.slots),
                                 stage_times<Method>(view.interval), view.p);
  static_for<Method::stages>([&](auto stage) {
    constexpr int I = decltype(stage)::value;
    if (I > last && !any(dense)) return;
    const auto take_slope = [&](const State& y) {
      if (I == Method::stages - 1 || (I >= last && !any(dense))) return;
      k.fill(I, [&](State& slope) {
        if (I < last && kept > 0) return view.read_row(1 + I, slope);
        const V t = view.interval.at(T(node<Method, I>));
        if constexpr (foreseen_as<Method, I> < 0) {
          view.leg.system.evaluate(I < last ? view.active : dense, t, y, view.p, slope);
        } else {
          view.leg.system.evaluate(I < last ? view.active : dense, t, y, view.p, slope, foreseen,
                                   foreseen_as<Method, I>);
        }
      });
    };
    if constexpr (I == 0) {
      take_slope(y0);
    } else {
      inputs.fill(I, [&](State& y) {
        each_own<State>([&](int i) { y[i] = y0[i] + h * combine<StageRow<Method, I>>(k, i); });
        take_slope(y);
      });
    }
  });
  const auto write_by_slope = [&]<int I>(Int<I> /*stage*/, auto slot) {
    each_own<State>([&](int i) {
      const V sum = h * combine<StageColumn<Method, I>>(inputs, i);
      slot(i) = I == last ? sum + view.adjoint.by_slope[i] : sum;
    });
    if (Method::template interpolates_with<I> && any(dense))
      each_own<State>(
          [&](int i) { assign_where(dense, slot(i), slot(i) + h * dense_share<Method, I>(by_terms, i)); });
  };
  static_for<Method::stages - 1>([&](auto back) {
    constexpr int I = Method::stages - 1 - decltype(back)::value;
    if (I > last && !any(dense)) return each_own<State>([&](int i) { inputs.set(I, i, T(0)); });
    const V* by_y = view.pull(
        view.pullbacks.whole, I > last ? dense : view.active,
        {view.interval.at(T(node<Method, I>)), foreseen_as<Method, I>},
        [&](auto slot) { each_own<State>([&](int i) { slot(i) = inputs(I, i); }); },
        [&](auto slot) { write_by_slope(Int<I>{}, slot); });
    each_own<State>([&](int i) {
      inputs.set(I, i, I > last ? select(dense, by_y[i], T(0)) : I == last ? by_y[i] + by_y1[i] : by_y[i]);
    });
  });
  State& by_first_slope = by_y1;  // which has been used
  write_by_slope(Int<0>{}, [&](int i) -> V& { return by_first_slope[i]; });
  each_own<State>([&](int i) { by_y0[i] += combine<LaterStages<Method>>(inputs, i); });
  view.finish_step(y0, by_y0, by_first_slope);
}

/// Stage i is (M / (gamma h) - J(Y)) dY = M dknown / (gamma h) + df/dp dp, with its own Jacobian, so nothing
/// is iterated.
template <class Method, class View>
ODEFUSE_DETAIL_INLINE void transpose_esdirk_step(View& view, Arena<View::stride> arena) {
  using V = typename View::V;
  using T = RealOf<V>;
  using State = typename View::State;
  using Closing = typename Method::Closing;
  constexpr int count = Method::step_stages;
  const auto& system = view.leg.system;
  const V& h = view.interval.h;
  const auto closing = view.flagged(Checkpoint<T>::closing);
  const auto row_of = [&]<int I>(Int<I> /*stage*/) {
    Vec<V, count> row;
    static_for<count>([&](auto j) {
      constexpr int J = decltype(j)::value;
      row[J] = select(closing, T(StageRow<Closing, I>::template weight<J>),
                      T(StageRow<Method, I>::template weight<J>));
    });
    return row;
  };
  const V inv_gamma_h = 1 / (h * row_of(Int<1>{})[1]);
  State y0;
  State by_y0;
  State by_y1;
  Vec<State, Method::dense_terms> by_terms;
  view.read_row(0, y0);
  const auto dense = view.split_cotangents(1 + count, by_y0, by_y1, by_terms);
  typename View::Matrix matrix(system, arena);
  StagePairs<View> pairs(arena);
  const auto k = pairs.first();
  const auto by_k = pairs.second();
  for (int j = 0; j < count; ++j) k.fill(j, [&](State& slope) { view.read_row(1 + j, slope); });
  static_for<Method::stages>([&](auto stage) {
    constexpr int I = decltype(stage)::value;
    each_own<State>([&](int i) {
      V share = 0;
      if (any(dense))
        share =
            h * select(closing, dense_share<Closing, I>(by_terms, i), dense_share<Method, I>(by_terms, i));
      by_k.set(I, i, select(dense, share, T(0)) + (I == count - 1 ? view.adjoint.by_slope[i] : V(0)));
    });
  });
  State y;
  State mu;
  for (int stage = count - 1; stage > 0; --stage) {
    Vec<V, count> row{};
    V t = 0;
    static_for<count>([&](auto index) {
      constexpr int I = decltype(index)::value;
      if (stage != I) return;
      row = row_of(index);
      t = view.interval.at(select(closing, T(node<Closing, I>), T(node<Method, I>)));
    });
    each_own<State>([&](int i) {
      V sum = row[0] * k(0, i);
      each<count - 1>([&](int j) { sum += row[j + 1] * k(j + 1, i); });
      y[i] = y0[i] + h * sum;
    });
    view.factor(matrix, t, y, inv_gamma_h);
    // The interpolant's own stages filter the others, which any Jacobian of the step does alike.
    static_for<Method::stages - count>([&](auto extra) {
      constexpr int I = count + decltype(extra)::value;
      if (stage < count - 1 || !any(dense)) return;
      each_own<State>([&](int i) { mu[i] = by_k(I, i) * inv_gamma_h; });
      matrix.solve_transposed(system, mu);
      system.mass.multiply_transposed(mu);
      const Vec<V, count> weights = row_of(Int<I>{});
      for (int j = 0; j < count; ++j) each_own<State>([&](int i) { by_k.add(j, i, weights[j] * mu[i]); });
    });
    each_own<State>(
        [&](int i) { mu[i] = by_k(stage, i) * inv_gamma_h + (stage == count - 1 ? by_y1[i] : V(0)); });
    matrix.solve_transposed(system, mu);
    view.pull(view.pullbacks.other, view.active, {t}, y, unreduced_cotangent(system.mass, mu));
    system.mass.multiply_transposed(mu);
    State& by_known = mu;
    each_own<State>([&](int i) { by_y0[i] += by_known[i] = (mu[i] - by_k(stage, i)) * inv_gamma_h; });
    for (int j = 0; j < stage; ++j) each_own<State>([&](int i) { by_k.add(j, i, h * row[j] * by_known[i]); });
  }
  each_own<State>([&](int i) { mu[i] = by_k(0, i); });
  view.finish_step(y0, by_y0, mu);
}

/// The method holds J and df/dt, so its derivative holds second derivatives of f.
template <class Method, class View>
ODEFUSE_DETAIL_INLINE void transpose_rosenbrock_step(View& view, Arena<View::stride> arena) {
  using V = typename View::V;
  using T = RealOf<V>;
  using State = typename View::State;
  const auto& system = view.leg.system;
  const V inverse_h = 1 / view.interval.h;
  const V t = view.interval.at(T(0));
  State y0;
  State by_y0;
  State by_y1;
  Vec<State, Method::dense_terms> by_terms;
  view.read_row(0, y0);
  const auto dense = view.split_cotangents(1 + Method::stages, by_y0, by_y1, by_terms);
  typename View::Matrix matrix(system, arena);
  StagePairs<View> pairs(arena);
  const auto k = pairs.first();
  // Once a stage is undone, these hold the derivatives by its input and by its sum of couplings.
  const auto by_inputs = pairs.first();
  const auto by_couplings = pairs.second();
  for (int j = 0; j < Method::stages; ++j) k.fill(j, [&](State& stage) { view.read_row(1 + j, stage); });
  view.factor(matrix, t, y0, inverse_h * T(1 / Method::gamma));
  each_own<State>([&](int i) { by_y0[i] += by_y1[i]; });
  constexpr PullbackInputs places{View::N};
  const auto for_curvature = view.pullbacks.other.template inputs<V, View::stride, View::P>();
  State mu;
  static_for<Method::stages>([&](auto back) {
    constexpr int I = Method::stages - 1 - decltype(back)::value;
    using Coupling = CouplingRow<Method, I>;
    each_own<State>([&](int i) {
      mu[i] = T(ResultRow<Method>::template weight<I>) * by_y1[i] +
              combine<StageColumn<Method, I>>(by_inputs, i) +
              combine<CouplingColumn<Method, I>>(by_couplings, i);
    });
    if (any(dense))
      each_own<State>(
          [&](int i) { assign_where(dense, mu[i], mu[i] + dense_share<Method, I>(by_terms, i)); });
    matrix.solve_transposed(system, mu);
    const State& by_f = unreduced_cotangent(system.mass, mu);
    each_own<State>([&](int i) {
      for_curvature[places.cotangent(I) + i] = by_f[i];
      for_curvature[places.direction(I) + i] = k(I, i);
    });
    if (leads<typename View::Team>())
      for_curvature[places.direction(I) + View::N] = T(Coupling::time_weight) * view.interval.h;
    const V* by_y = view.pull(
        view.pullbacks.whole, view.active, {view.interval.at(T(Coupling::node))},
        [&](auto slot) {
          each_own<State>([&](int i) { slot(i) = y0[i] + combine<StageRow<Method, I>>(k, i); });
        },
        by_f);
    system.mass.multiply_transposed(mu);
    each_own<State>([&](int i) {
      by_y0[i] += by_y[i];
      by_inputs.set(I, i, by_y[i]);
      by_couplings.set(I, i, mu[i] * inverse_h);
    });
  });
  const V* curvature = view.pull(view.pullbacks.other, view.active, {t}, y0);
  // It is infinite where y^1.5 starts from 0. The probe's check bounds the error of leaving it out.
  each_own<State>([&](int i) {
    assign_where(view.active, view.adjoint.by_state[i],
                 by_y0[i] + select(isfinite(curvature[i]), curvature[i], T(0)));
  });
}

/// The projection of steppers/consistent_start.hpp adds K^-1 Q (J dy + df/dp dp) to dy.
template <class View>
ODEFUSE_DETAIL_INLINE void transpose_projection(View& view, Arena<View::stride> arena) {
  using V = typename View::V;
  const auto& system = view.leg.system;
  if (system.mass.algebraic_count == 0) return;
  typename View::State y;
  typename View::State mu = view.adjoint.by_state;
  typename View::Matrix limit(system, arena);
  view.read_row(0, y);
  view.at_point(view.interval.t, y, [&](const auto& at) {
    limit.factor_limit(at, view.leg.controller.tolerances(view.batch), 0);
  });
  limit.solve_transposed(system, mu);
  system.mass.keep_algebraic_transposed(mu);
  const V* by_y = view.pull(view.pullbacks.whole, view.active, {view.interval.t}, y, mu);
  auto& by_state = view.adjoint.by_state;
  each_own<typename View::State>(
      [&](int i) { assign_where(view.active, by_state[i], by_state[i] + by_y[i]); });
}

}  // namespace odefuse::detail
