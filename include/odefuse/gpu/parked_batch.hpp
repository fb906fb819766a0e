// The batch of a GPU thread. What it needs only where its lane halts is parked in shared memory,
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
};

/// With an odd number of words for each, the threads of a warp reach different banks.
template <class Config>
inline constexpr std::size_t parked_words = sizeof(Parked<Config>) / sizeof(std::uint64_t) | 1;

template <class Config>
ODEFUSE_DETAIL_INLINE Parked<Config>& parked_at(std::uint64_t* words, int thread) {
  return *reinterpret_cast<Parked<Config>*>(words + thread * parked_words<Config>);
}

/// For a thread that is alone. A larger system has a stack in any case, and more words would leave room for
/// fewer threads than its registers do.
template <class Config>
inline constexpr bool parks_in_shared_memory =
    is_small<Vec<typename Config::Scalar, Config::N>> && parked_words<Config> <= 48;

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
      : states{{}, &parked}, info(&parked.info) {}
};

/// Without shared memory to park in, the pointers to what is parked would only add to the stack.
template <class Config>
ODEFUSE_DETAIL_INLINE auto batch_of_thread([[maybe_unused]] Parked<Config>& parked) {
  if constexpr (parks_in_shared_memory<Config>) {
    return ParkedBatch<Config>(parked);
  } else {
    return Batch<Config, typename Config::T>{};
  }
}

}  // namespace odefuse::detail
