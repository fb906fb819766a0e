// What the trajectories of a solve share, which is immutable and can be copied to a GPU, and the batch that
// holds what each of them keeps for itself.
#pragma once

#include <cstddef>

#include "odefuse/integrate/part.hpp"
#include "odefuse/system/call.hpp"

namespace odefuse::detail {

/// A method with its equations and its controller. A solver is one leg, or a tree of them that are numbered
/// from the left. `Automatic` legs are the two sides of an `auto_switch`.
template <int Index, class Named, class Scheme, class Equations, class StepController, bool Automatic,
          bool Tables>
struct Leg {
  using Method = Scheme;
  using System = Equations;
  using Controller = StepController;
  using Team = typename System::Team;
  template <class V, int Stride>
  using Stepper = typename Method::template Stepper<System, V, Stride>;
  template <class V>
  using StepperState = typename Method::template State<System, V>;
  template <class V>
  using States = UnionOf<typename Controller::template States<V>, StateList<StepperState<V>>>;

  static constexpr int index = Index;
  static constexpr int legs = 1;
  static constexpr int dense_terms = Method::dense_terms;
  static constexpr bool stochastic = Method::stochastic;
  static constexpr bool adaptive = Controller::adaptive;
  static constexpr bool has_mass = System::has_mass;
  static constexpr bool automatic = Automatic;
  static constexpr bool may_read_tables = Tables;
  static constexpr const char* name = Named::name;

  System system;
  Controller controller;
  typename System::T explicit_limit;  ///< the stability limit of the explicit side of an `auto_switch`

  /// Calls `body` with the leg of that number.
  template <class Body>
  ODEFUSE_DETAIL_INLINE void visit(int /*leg*/, Body&& body) const {
    body(*this);
  }
};

/// Calls `body` with every leg. Unlike `visit` it is host code, and so may `body` be.
template <class Tree, class Body>
void each_leg(Tree& tree, const Body& body) {
  if constexpr (Tree::legs == 1) {
    body(tree);
  } else {
    detail::each_leg(tree.early, body);
    detail::each_leg(tree.late, body);
  }
}

/// Whether `test(leg)` holds for any.
template <class Tree, class Test>
ODEFUSE_DETAIL_INLINE bool any_leg(const Tree& tree, const Test& test) {
  if constexpr (Tree::legs == 1) {
    return test(tree);
  } else {
    return detail::any_leg(tree.early, test) || detail::any_leg(tree.late, test);
  }
}

ODEFUSE_DETAIL_INLINE bool has_algebraic_states(const auto& solver) {
  return detail::any_leg(solver, []<class Leg>([[maybe_unused]] const Leg& leg) {
    if constexpr (Leg::has_mass) return leg.system.mass.algebraic_count > 0;
    return false;
  });
}

/// The scratch that one thread needs: that of the largest leg.
template <class V, int Stride, class Tree>
ODEFUSE_DETAIL_INLINE std::size_t arena_bytes(const Tree& tree) {
  if constexpr (Tree::legs == 1) {
    return Tree::template Stepper<V, Stride>::arena_bytes(tree.system.plan.entry_count());
  } else {
    return max(detail::arena_bytes<V, Stride>(tree.early), detail::arena_bytes<V, Stride>(tree.late));
  }
}

/// Places an observer's workspace for `threads` that are alone, from `memory` on. Returns the bytes of one.
template <class V, class Output>
std::size_t give_workspace(Output& observer, char* memory, std::size_t threads, int trajectories) {
  std::size_t given = 0;
  observer.template place_workspace<V>(trajectories, [&](std::size_t bytes, bool /*often_used*/) -> void* {
    char* const place = memory + threads * given;
    given += bytes;
    return place;
  });
  return given;
}

template <class V, class Output>
std::size_t workspace_bytes(Output observer, int trajectories) {
  return detail::give_workspace<V>(observer, nullptr, 0, trajectories);
}

/// Everything that decides a trajectory's steps. It knows nothing of where the results go.
template <class I, class SolverTree, class... Parts>
struct Integrator {
  using Ivp = I;
  using Solver = SolverTree;
  using Team = typename Solver::Team;
  using Scalar = ScalarOf<I>;
  using T = RealOf<Scalar>;
  template <class V>
  using States = UnionOf<typename Solver::template States<V>, typename Parts::template States<V>...>;

  static constexpr int N = IvpShape<I>::states;
  static constexpr int P = IvpShape<I>::parameters;
  static constexpr int legs = Solver::legs;
  static constexpr bool reads_every_step = (Parts::reads_every_step || ...);
  static constexpr bool sees_every_step = (Parts::sees_every_step || ...);
  static constexpr bool bounds_steps = (Parts::bounds_steps || ...);
  static constexpr bool vets_steps = (Parts::vets_steps || ...);
  static constexpr bool shortens_steps = (Parts::shortens_steps || ...);
  static constexpr bool may_stop = (Parts::may_stop || ...);
  static constexpr bool starts_alike = (Parts::starts_alike && ...);

  Solver solver;
  Tuple<Parts...> parts;
};

template <class Base, std::derived_from<Observer> Receiver>
struct SolveConfig : Base {
  using Output = Receiver;
  template <class V>
  using States = UnionOf<typename Base::template States<V>, typename Receiver::template States<V>>;
  static constexpr bool reads_every_step = Base::reads_every_step || Receiver::reads_every_step;
  static constexpr bool sees_every_step =
      reads_every_step || Base::sees_every_step || Receiver::sees_every_step;
  static constexpr int packs = Base::legs * Receiver::passes;  ///< on a CPU, which has one for each

  Receiver observer;

  template <class Body>
  ODEFUSE_DETAIL_INLINE void each_part(Body body) const {
    detail::each_member(this->parts, body);
    body(observer);
  }
};

template <class Config, class Batch>
using DriverOf = typename Config::Output::template Driving<Config, Batch>;

/// The trajectories that advance together: one in each lane of `Value`, which is a pack or a plain number.
template <class Config, class Value>
struct Batch {
  using V = Value;
  using S = Over<typename Config::Scalar, V>;
  using State = VectorOf<S, Config::N, typename Config::Team>;

  LaneState<State, Config::P> lanes;
  StateSet<typename Config::template States<V>> states;
  PerLane<TrajectoryInfo<typename Config::Scalar>, V> info;

  auto fields(auto visit) { return visit(lanes, states, info); }
};

}  // namespace odefuse::detail
