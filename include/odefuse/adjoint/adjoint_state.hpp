// What a trajectory of a gradient carries through both passes.
#pragma once

#include "odefuse/adjoint/checkpoints.hpp"
#include "odefuse/output/columns.hpp"
#include "odefuse/state/fields.hpp"

namespace odefuse::detail {

/// The inputs of a trajectory are numbered in the order t0, t1, y0 and p.
template <int N, int P>
struct Inputs {
  static constexpr int first_state = 2;
  static constexpr int first_parameter = first_state + N;
  static constexpr int count = first_parameter + P;

  /// An `Ivp` holds them one after the other, so a loop over them has no branch.
  template <class S>
  ODEFUSE_DETAIL_INLINE static S& of(Ivp<S, N, P>& ivp, int n) {
    static_assert(P == 0 || sizeof ivp == count * sizeof(S));
    return reinterpret_cast<S*>(&ivp)[n];
  }

  template <class S>
  ODEFUSE_DETAIL_INLINE static const S& of(const Ivp<S, N, P>& ivp, int n) {
    return reinterpret_cast<const S*>(&ivp)[n];
  }
};

/// What no step needs. It is in the workspace, so a team has it once.
/// `S` is the number type of the forward pass, whose derivatives are the probe.
template <class S, int N, int P>
struct HaltMemory {
  using T = RealOf<S>;

  Ivp<T, N, P> given;
  Ivp<T, N, P> direction;  ///< of the probe
  Vec<T, P> sizes;         ///< by which that last moved each parameter
  Ivp<S, N, P> seeded;     ///< for the forward pass, and then as the arguments of the user's functors
  Record<S> record;        ///< of the first forward pass
  Ivp<T, N, P> by_inputs;  ///< the part of the gradient that comes through halts
  T by_excitations;        ///< the part of the probe's derivative of the loss that `StiffDamping` put in
  T by_time;               ///< of the halt that is being undone
  Vec<T, N> by_state;      ///< while it is
  Vec<S, N> acted;         ///< the result of an action
  Vec<T, N> by_acted;
};

template <class S, int N, int P, class Team>
struct GradientProgress {
  using T = RealOf<S>;

  CheckpointStack<T, N, Team> stack;
  HaltMemory<S, N, P>* memory;
  Status status;  ///< of the first pass
  int round;      ///< from 0
  T loss_scale;   ///< from the first round
  int repeats;    ///< of the forward pass
  bool refused;   ///< whether the loss is known to have no gradient

  bool halted;     ///< whether the present halt has its checkpoint
  bool moving;     ///< whether the next start follows one
  bool new_slope;  ///< for the next step
  int step_rows;   ///< before the saves, while a step is open, and otherwise 0
  int dense_terms;

  // A member of a team has the terms of its own components.
  T by_probe;         ///< the derivative of the loss along the probe
  T probe_scale;      ///< the sum of the magnitudes of its terms, and of those with y for the probe
  T cotangent_scale;  ///< the sum of the magnitudes of the cotangents
};

/// The derivatives of the loss by y, y' and p, at the point that the backward pass has reached.
template <class S, int N, int P, class V, class Team>
struct AdjointState {
  VectorOf<V, N, Team> by_state;
  VectorOf<V, N, Team> by_slope;
  VectorOf<V, P, Team> by_parameters;  ///< through the steps
  PerLane<GradientProgress<S, N, P, Team>, V> progress;

  auto fields(auto visit) { return visit(by_state, by_slope, by_parameters, progress); }
};

template <class S, int N, int P, class V, class Team>
ODEFUSE_DETAIL_INLINE auto& adjoint_of(Stored<AdjointState<S, N, P, V, Team>>& states) {
  return states.state;
}

}  // namespace odefuse::detail
