// The batch of a GPU thread. What a small system needs only where its lane halts is parked in shared memory,
// which leaves the registers to its steps.
#pragma once

#include <cstdint>

#include "odefuse/integrate/integrator.hpp"

namespace odefuse::detail {

template <class State>
inline constexpr bool seldom_used = requires { State::seldom_used; };

template <bool Seldom, class... States>
auto states_used(StateList<States...> /*all*/)
    -> UnionOf<std::conditional_t<seldom_used<States> == Seldom, StateList<States>, StateList<>>...>;

template <class Config, bool Seldom>
using StatesUsed =
    StateSet<decltype(states_used<Seldom>(typename Config::template States<typename Config::T>{}))>;

template <class Config>
struct Parked {
  TrajectoryInfo<typename Config::Scalar> info;
  StatesUsed<Config, true> states;
  unsigned finished;  ///< trajectories of this thread
  int patience;

  /// Duals and long vectors would fill shared memory, and their steps spill in any case.
  static constexpr bool worth_sharing =
      Config::N * (derivatives_of<typename Config::Scalar> + 1) <= small_size;
};

template <class Config>
struct SplitStates : StatesUsed<Config, false> {
  Parked<Config>* parked;
};

template <class State, class Config>
  requires seldom_used<State>
ODEFUSE_DETAIL_INLINE State& state_of(SplitStates<Config>& set) {
  return state_of<State>(set.parked->states);
}

/// It stands in for a `Batch` of plain numbers.
template <class Config>
struct ParkedBatch {
  using V = typename Config::T;
  using S = typename Config::Scalar;
  using State = typename Batch<Config, V>::State;

  decltype(Batch<Config, V>::lanes) lanes{};
  SplitStates<Config> states;
  TrajectoryInfo<S>* info;

  ODEFUSE_DETAIL_INLINE explicit ParkedBatch(Parked<Config>& parked)
      : states{{}, &parked}, info(&parked.info) {
    parked.finished = 0;
  }
};

}  // namespace odefuse::detail
