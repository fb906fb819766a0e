// Derivatives of a right-hand side: from its graph or by dual numbers where it is generic, and by differences
// otherwise.
#pragma once

#include "odefuse/system/system.hpp"

namespace odefuse::detail {

/// Where a system is differentiated. `S` is the state's number type and `V` the same without derivatives.
template <class System, class V, class S = Over<typename System::Scalar, V>>
struct Point {
  const System& system;
  const MaskOf<V>& active;
  const V& t;
  const typename System::template Vector<S>& y;
  const Vec<S, System::P>& p;
};

/// Chooses the step of a difference in `y[i]`. One that is too short only adds noise, which error control
/// sees. One that is too long can overstate the Jacobian without limit, so it is capped by the component's
/// own scale.
template <class V>
class DifferenceSteps {
  using T = RealOf<V>;
  static constexpr T negligible = tiny<T> / epsilon<T>;
  static constexpr T most_of_state = 16 * root_epsilon<T>;
  static constexpr T most_of_atol = T(0.01);

 public:
  template <class State>
  ODEFUSE_DETAIL_INLINE DifferenceSteps(const State& y, const State& f, const V& h) : h_(h) {
    each_own<State>([&](int i) {
      const V size =
          select(abs(value_of(y[i])) > T(negligible), abs(value_of(y[i])), abs(h * value_of(f[i])));
      assign_where(size > T(negligible), least_, min(least_, size));
    });
    team_min<TeamOf<State>>(least_);
  }

  ODEFUSE_DETAIL_INLINE V operator()(const V& x, const V& slope, const V& atol) const {
    const V own = max(abs(x), atol);
    const V longest = max(T(most_of_state) * abs(x), T(most_of_atol) * atol);
    const V step = min(T(root_epsilon<T>) * max(own, abs(h_ * slope)), longest);
    return select(own > T(negligible), step, T(root_epsilon<T>) * least_);
  }

 private:
  V h_;
  V least_ = 1;  ///< for a component with no scale at all: the least that anything else has
};

/// Every entry of a dense matrix, with a colour for each column, in the form of a sparse plan.
template <int N, class Members = Alone>
struct DensePlan {
  using Team = Members;
  using Row = VectorOf<int, N, Team>;
  static constexpr int tangents = is_team<Team> ? 1 : N < 4 ? N : 4;
  ODEFUSE_DETAIL_INLINE static constexpr int colours() { return N; }
  ODEFUSE_DETAIL_INLINE static constexpr int entry_count() { return N * N; }

  template <int Which, class Body>
  ODEFUSE_DETAIL_INLINE static void walk(Body body) {
    each_own<Row>([&](int i) {
      body(Which == LuPhase::colours ? LuInstruction{0, i, 0, i} : LuInstruction{i * N + i, i, i, 0});
    });
  }
};

template <class Form>
inline constexpr bool is_dense_plan = false;
template <int N, class Team>
inline constexpr bool is_dense_plan<DensePlan<N, Team>> = true;

/// Calls `body(op)` for the Jacobian's entries whose colours are `first` to `first + Count - 1`.
template <int Count, class SparsePlan, class Body>
ODEFUSE_DETAIL_INLINE void walk_entries(const SparsePlan& plan, int first, Body body) {
  plan.template walk<LuPhase::entries>([&](LuInstruction op) {
    if (op.kind >= first && op.kind < first + Count) body(op);
  });
}

template <int Count, int N, class Team, class Body>
ODEFUSE_DETAIL_INLINE void walk_entries(const DensePlan<N, Team>& /*plan*/, int first, Body body) {
  each_own<VectorOf<int, N, Team>>([&](int r) {
    each<Count>([&](int k) {
      if (first + k < N) body(LuInstruction{r * N + first + k, r, first + k, first + k});
    });
  });
}

/// A system that is recorded, or has its own Jacobian, needs dual numbers seldom. Above this many states it
/// has them in one type alone, with one tangent for t and y, as compiling a long function for them takes
/// several times as long as for packs.
inline constexpr int most_states_for_several_duals = 32;

template <class System>
inline constexpr bool has_one_dual_type =
    (System::compiled_once || is_team<typename System::Team>) && (System::recorded || System::has_jacobian) &&
    System::N > most_states_for_several_duals;

/// Whether the colours are constants, and no more than `Tangents`.
template <class Form, int Tangents>
concept FitsOnePass = std::bool_constant<(Form::colours() <= Tangents)>::value;

/// Writes minus the Jacobian to `a`, with one tangent for each colour. A recorded system keeps its other
/// lanes. `check` is `Nothing`, or a `PatternCheck`, which may want one more pass.
template <class System, class V, class SparsePlan, class Entries, class Check>
ODEFUSE_DETAIL_INLINE void jacobian_by_duals(const Point<System, V>& at, const SparsePlan& plan, Entries& a,
                                             [[maybe_unused]] Check& check) {
  constexpr bool may_check = !std::is_same_v<Check, Nothing>;
  constexpr int N = System::N;
  // Two vectors of these are on the stack, of which a GPU reserves a copy for every thread it could hold.
  constexpr int most_states_for_many_tangents = compiling_for_gpu ? 16 : 256;
  constexpr int tangents =
      N > most_states_for_many_tangents || has_one_dual_type<System> ? 1 : SparsePlan::tangents;
  constexpr bool one_pass = !compiling_for_gpu && FitsOnePass<SparsePlan, tangents>;
  using X = std::conditional_t<one_pass, Dual<V, tangents, scalars::ConstantSeeds>, Tangent<V, tangents>>;
  const auto p = values_of(at.p);
  const auto pass = [&](int first, auto walks_branches) {
    typename System::template Vector<X> y;
    typename System::template Vector<X> dy;
    plan.template walk<LuPhase::colours>([&](LuInstruction op) {
      y[op.first].value = value_of(at.y[op.first]);
      each<tangents, tangents>([&](int k) { y[op.first].grad[k] = RealOf<V>(op.kind == first + k ? 1 : 0); });
    });
    if constexpr (may_check) {
      if (first >= plan.colours()) check.aim(y);
    }
    std::conditional_t<has_one_dual_type<System>, const X, const V&> t(at.t);
    if constexpr (decltype(walks_branches)::value) {
      at.system.evaluate_mixed(at.active, t, y, p, dy);
    } else if (!at.system.evaluate_unless_branching(at.active, t, y, p, dy)) {
      return false;
    }
    walk_entries<tangents>(plan, first, [&](LuInstruction op) {
      const V entry = -dy[op.first].grad[op.kind - first];
      if constexpr (System::recorded) {
        assign_where(at.active, a[op.entry], entry);
      } else {
        a[op.entry] = entry;
      }
    });
    if constexpr (may_check) {
      if (first >= plan.colours()) check.compare(a, y, dy);
    }
    return true;
  };
  // The compiler must see the seeds as constants by the time that it resolves `__builtin_constant_p`. A loop
  // would hide them, and for Clang so would the walk over branches, which takes the address of y.
  if constexpr (one_pass && is_unrolled<SparsePlan> && lanes_of<V> > 1) {
    if (!pass(0, std::false_type{})) call_noinline([&] { pass(0, std::true_type{}); });
  } else if constexpr (one_pass) {
    pass(0, std::true_type{});
  } else {
    int end = plan.colours();
    if constexpr (may_check) end += check.wanted() ? tangents : 0;
    for (int first = 0; first < end; first += tangents) pass(first, std::true_type{});
  }
}

/// The same by forward differences, in the lanes `at.active` only.
template <class System, class V, class SparsePlan, class Entries, class Tolerances>
ODEFUSE_DETAIL_INLINE void jacobian_by_differences(const Point<System, V>& at, const SparsePlan& plan,
                                                   Entries& a, const V& h, const Tolerances& tolerances) {
  auto y = at.y;
  auto base = at.y;
  auto moved = at.y;
  at.system.evaluate(at.active, at.t, y, at.p, base);
  const DifferenceSteps<V> step(y, base, System::has_mass ? V(0) : h);
  for (int colour = 0; colour < plan.colours(); ++colour) {
    plan.template walk<LuPhase::colours>([&](LuInstruction op) {
      const int i = op.first;
      y[i] = at.y[i];
      if (op.kind != colour) return;
      V change = step(value_of(at.y[i]), value_of(base[i]), tolerances.atol(i));
      // As in IDA: an algebraic equation may add a tiny state to large ones, and must still show its change.
      if constexpr (System::has_mass) change = max(change, tolerances.atol(i));
      y[i] += change;
    });
    at.system.evaluate(at.active, at.t, y, at.p, moved);
    const auto& to = whole(y, 0);
    const auto& from = whole(at.y, 1);
    walk_entries<1>(plan, colour, [&](LuInstruction op) {
      assign_where(at.active, a[op.entry],
                   (value_of(base[op.first]) - value_of(moved[op.first])) /
                       (value_of(to[op.second]) - value_of(from[op.second])));
    });
  }
}

template <class System, class V, class Form, class Entries>
ODEFUSE_DETAIL_INLINE void jacobian_from_user(const Point<System, V>& at, const Form& /*plan*/, Entries& a) {
  constexpr int N = System::N;
  using Team = typename System::Team;
  if constexpr (is_team<Team>) {
    // The matrix has been cleared, and is laid out as the user's.
    const auto& y = whole(values_of(at.y));
    if (leads<Team>()) {
      call_noinline([&jacobian = *at.system.jacobian, &y, t = at.t, p = values_of(at.p), first = &a[0]] {
        jacobian(t, y, p, *reinterpret_cast<Vec<Vec<V, N>, N>*>(first));
      });
    }
    Team::meet();
    each_shared<Team>(0, N * N, [&](int entry) { a[entry] = -a[entry]; });
  } else {
    each_lane(at.active, [&](int lane) {
      Vec<Vec<RealOf<V>, N>, N> matrix{};
      call_noinline([&] {
        (*at.system.jacobian)(lane_of(at.t, lane), values_of(lane_of(at.y, lane)),
                              values_of(lane_of(at.p, lane)), matrix);
      });
      each<N>([&](int r) { each<N>([&](int c) { set_lane(a[r * N + c], lane, -matrix[r][c]); }); });
    });
  }
}

template <class System, class V, class Form, class Entries>
  requires requires { decltype(System::jacobian)::count; }
ODEFUSE_DETAIL_INLINE void jacobian_from_user(const Point<System, V>& at, const Form& /*plan*/, Entries& a) {
  const auto& own = at.system.jacobian;
  constexpr int count = decltype(System::jacobian)::count;
  using Test = TestScalar<typename System::Ivp>;
  constexpr bool generic = CallableWith<std::remove_cvref_t<decltype(*own)>, typename System::Ivp, Test, Test,
                                        Test, Vec<Test, count>&>;
  using Team = typename System::Team;
  const auto values = values_of(at.y);
  const auto& all = whole(values);
  auto&& entries = common_variable<Vec<V, count>, Team>(1);
  if (!leads<Team>()) return;
  call_lanes<generic>(
      at.active, V(at.t), all, values_of(at.p), entries,
      [&](const auto& t, const auto& y, const auto& p, auto& out) { invoke_noinline(*own, t, y, p, out); });
  const int* places = is_dense_plan<Form> ? own.dense_places : own.sparse_places;
  for (int k = 0; k < count; ++k) a[places[k]] -= entries[k];
}

/// df/dt in the lanes `at.active`, by a difference of second order that stays inside the step.
template <class System, class V, class State, class StepInterval, class S = Number<State>>
ODEFUSE_DETAIL_INLINE void time_difference(const Point<System, V>& at, const State& f,
                                           const StepInterval& interval, State& rate) {
  using T = RealOf<V>;
  const V fraction =
      min(T(0.25), max(T(sizeof(T) == 4 ? 0x1p-5 : 0x1p-12), T(4 * epsilon<T>) * abs(at.t / interval.h)));
  const V near = interval.at(fraction) - at.t;
  const V far = interval.at(2 * fraction) - at.t;
  Vec<State, 2> ahead;
  for (int n = 0; n < 2; ++n)
    at.system.evaluate(at.active, interval.at(T(n + 1) * fraction), at.y, at.p, ahead[n]);
  each_own<State>([&](int i) {
    const S slope =
        ((ahead[0][i] - f[i]) * (far / near) - (ahead[1][i] - f[i]) * (near / far)) / (far - near);
    assign_where(at.active, rate[i], select(near != 0 && far != near, slope, 0));
  });
}

/// Calls `body(point, result)`, for the lanes `rare` of `at`, as a function of its own. A small system passes
/// copies, so that this path does not push the caller's variables out of registers.
template <class System, class V, class Result, class Body>
ODEFUSE_DETAIL_INLINE void call_cold(const Point<System, V>& at, MaskOf<V> rare, Result& result, Body body) {
  const V t = at.t;
  Borrowed<System::small, std::remove_cvref_t<decltype(at.y)>> y = at.y;
  Borrowed<System::small, std::remove_cvref_t<decltype(at.p)>> p = at.p;
  std::conditional_t<System::small, Result, Result&> out = result;
  call_noinline_alone<typename System::Team>(
      [&, &system = at.system] { body(Point<System, V>{system, rare, t, y, p}, out); });
  if constexpr (System::small) result = out;
}

/// False if there is no program for df/dt.
template <class System, class V, class State>
ODEFUSE_DETAIL_INLINE bool time_derivative_from_graph([[maybe_unused]] const Point<System, V>& at,
                                                      [[maybe_unused]] State& rate) {
  if constexpr (System::evaluates_graph) {
    const auto& plan = at.system.plan;
    if (plan.runs(plan.rate)) {
      plan.run(plan.rate, at.t, at.y, at.p, rate);
      return true;
    }
  }
  return false;
}

template <class System, class V, class State, class StepInterval, class S = Number<State>>
ODEFUSE_DETAIL_INLINE void time_derivative(const Point<System, V>& at, const State& f,
                                           const StepInterval& interval, State& rate) {
  auto unknown = at.active;
  if constexpr (System::differentiable) {
    if (!time_derivative_from_graph(at, rate)) {
      using X = Tangent<S, 1>;
      Like<State, X> dy;
      if constexpr (has_one_dual_type<System>) {
        Like<State, X> y;
        each_own<State>([&](int i) { y[i] = at.y[i]; });
        at.system.evaluate_mixed(at.active, X::variable(S(at.t), 0), y, at.p, dy);
      } else {
        at.system.evaluate_mixed(at.active, X::variable(S(at.t), 0), at.y, at.p, dy);
      }
      each_own<State, unrolled_around_call<S>>([&](int i) { rate[i] = dy[i].grad[0]; });
    }
    unknown = unknown && !all_finite(rate);
    if (!any(unknown)) return;
  } else {
    clear(rate);
  }
  call_cold(at, unknown, rate,
            [f, interval](const auto& point, auto& out) { time_difference(point, f, interval, out); });
}

/// The Jacobian times `direction`, by a difference that moves the state by about `root_epsilon` of itself.
template <class System, class V, class State, class S = Number<State>>
ODEFUSE_DETAIL_INLINE void product_by_difference(const Point<System, V>& at, const State& f,
                                                 const Like<State, V>& direction, State& product) {
  using T = RealOf<V>;
  V size = 0;
  V length = T(tiny<T>);
  each_own<State>([&](int i) {
    size = max(size, abs(value_of(at.y[i])));
    length = max(length, abs(direction[i]));
  });
  team_max<TeamOf<State>>(size);
  team_max<TeamOf<State>>(length);
  const V step = T(root_epsilon<T>) * max(min(size / length, T(1 / (epsilon<T> * epsilon<T>))), 1);
  State y;
  each_own<State>([&](int i) { y[i] = at.y[i] + step * direction[i]; });
  at.system.evaluate(at.active, at.t, y, at.p, product);
  each_own<State>([&](int i) { product[i] = (product[i] - f[i]) / step; });
}

/// The Jacobian times `direction`, with the derivatives that the Jacobian itself has.
template <class System, class V, class State, class S = Number<State>>
ODEFUSE_DETAIL_INLINE void jacobian_product(const Point<System, V>& at, [[maybe_unused]] const State& f,
                                            const Like<State, V>& direction, State& product) {
  if constexpr (System::differentiable) {
    Like<State, Tangent<S, 1>> y;
    Like<State, Tangent<S, 1>> dy;
    each_own<State, unrolled_around_call<S>>([&](int i) {
      y[i].value = at.y[i];
      y[i].grad[0] = direction[i];
    });
    at.system.evaluate_mixed(
        at.active, std::conditional_t<has_one_dual_type<System>, Tangent<S, 1>, S>(S(at.t)), y, at.p, dy);
    each_own<State, unrolled_around_call<S>>([&](int i) { product[i] = dy[i].grad[0]; });
  } else {
    product_by_difference(at, f, direction, product);
  }
}

/// Multiplies each part of `x` by the Jacobian's values.
template <class System, class V, class State, class S = Number<State>>
ODEFUSE_DETAIL_INLINE void multiply_by_jacobian(const Point<System, V>& at, const State& f, State& x) {
  each<derivatives_of<S> + 1, 1>([&](int k) {
    Like<State, V> direction;
    State product;
    each_own<State>([&](int i) { direction[i] = dual_part(x[i], k); });
    jacobian_product(at, f, direction, product);
    each_own<State>([&](int i) { dual_part(x[i], k) = value_of(product[i]); });
  });
}

/// Adds to the derivatives of `x` those of the Jacobian, times the values of `x`.
template <class System, class V, class State, class S = Number<State>>
ODEFUSE_DETAIL_INLINE void add_jacobian_derivatives(const Point<System, V>& at, const State& f,
                                                    State& __restrict x) {
  Like<State, V> direction;
  State product;
  each_own<State, unrolled_around_call<S>>([&](int i) { direction[i] = x[i].value; });
  jacobian_product(at, f, direction, product);
  // As for the Jacobian itself, an infinite slope, such as that of pow(y, n) at 0, gives way to a difference.
  if (const auto unknown = at.active && !all_finite(product); any(unknown)) {
    call_cold(at, unknown, product, [f, direction](const auto& point, State& out) {
      // At the edge of a function's domain only one of the two ways stays inside.
      for (int sign = 1; sign >= -1; sign -= 2) {
        Like<State, V> way;
        State difference;
        each_own<State>([&](int i) { way[i] = sign * direction[i]; });
        product_by_difference(point, f, way, difference);
        const auto wanted = point.active && !all_finite(out);
        each_own<State>([&](int i) { assign_where(wanted, out[i], sign * difference[i]); });
      }
    });
  }
  each_own<State, unrolled_around_call<S>>(
      [&](int i) { each<derivatives_of<S>>([&](int k) { x[i].grad[k] += product[i].grad[k]; }); });
}

}  // namespace odefuse::detail
