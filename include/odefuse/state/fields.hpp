// How the state of a trajectory is declared, so that it can move from a lane of one pack to a lane of
// another.
//
// A state is an aggregate with a member function `fields`, which lists its data members. Each of them is a
// number with one value for each lane, a `PerLane`, another state, or a `Vec` of one of these.
#pragma once

#include <type_traits>

#include "odefuse/core/number.hpp"

namespace odefuse::detail {

/// Data that no vector instruction touches.
template <class X, class V>
struct PerLane {
  X items[lanes_of<V>];

  /// nvcc takes implicit constructors for host code if the CPU backend is the first to call them.
  ODEFUSE_DETAIL_INLINE PerLane() : items{} {}
  ODEFUSE_DETAIL_INLINE X& operator[](int lane) { return items[lane]; }
  ODEFUSE_DETAIL_INLINE const X& operator[](int lane) const { return items[lane]; }
};

template <class... States>
struct StateList {};

template <class List, class... More>
struct JoinStates {
  using Type = List;
};
template <class List, class... More>
struct JoinStates<List, StateList<>, More...> : JoinStates<List, More...> {};
template <class... Have, class Next, class... Rest, class... More>
struct JoinStates<StateList<Have...>, StateList<Next, Rest...>, More...>
    : JoinStates<std::conditional_t<(std::is_same_v<Next, Have> || ...), StateList<Have...>,
                                    StateList<Have..., Next>>,
                 StateList<Rest...>, More...> {};

/// Each type once: the legs of a switch share a state of the same type, as only one of them runs at a time.
template <class... Lists>
using UnionOf = typename JoinStates<StateList<>, Lists...>::Type;

template <class State>
struct Stored {
  State state;
};

template <class List>
struct StateSet;
template <class... States>
struct StateSet<StateList<States...>> : Stored<States>... {
  auto fields(auto visit) { return visit(Stored<States>::state...); }
};

/// The one `State` in a `StateSet`.
template <class State>
ODEFUSE_DETAIL_INLINE State& state_of(Stored<State>& set) {
  return set.state;
}

template <class State, class... Fields>
concept HasUnlistedField = requires(Fields... fields) { State{fields..., {}}; };

/// Lane `from` of one state and lane `to` of another. The first is copied to the second, and if `swap`, back.
template <class V>
struct LaneMove {
  int from;
  int to;
  bool swap;

  template <class X>
  void operator()(PerLane<X, V>& a, PerLane<X, V>& b) const {
    const X old = b[to];
    b[to] = a[from];
    if (swap) a[from] = old;
  }

  void operator()(V& a, V& b) const { move(&a, &b, 1); }

  template <class X, int N>
  void operator()(Vec<X, N>& a, Vec<X, N>& b) const {
    if constexpr (std::is_same_v<ValueOf<X>, V>) {
      move(reinterpret_cast<V*>(a.data()), reinterpret_cast<V*>(b.data()), N * (derivatives_of<X> + 1));
    } else {
      for (int i = 0; i < N; ++i) (*this)(a[i], b[i]);
    }
  }

  template <class X>
  void operator()(X& a, X& b) const {
    if constexpr (derivatives_of<X> > 0) {
      for (int k = 0; k <= derivatives_of<X>; ++k) (*this)(dual_part(a, k), dual_part(b, k));
    } else {
      a.fields([&]<class... Fields>(Fields&... own) {
        static_assert(!HasUnlistedField<X, Fields...>, "odefuse: a state must list every member in fields()");
        b.fields([&](Fields&... other) { ((*this)(own, other), ...); });
      });
    }
  }

  ODEFUSE_DETAIL_HOST_NOINLINE void move(V* a, V* b, int count) const {
    const LaneMove own = *this;  // which the stores could otherwise change
    for (int i = 0; i < count; ++i) {
      const RealOf<V> old = lane_of(b[i], own.to);
      set_lane(b[i], own.to, lane_of(a[i], own.from));
      if (own.swap) set_lane(a[i], own.from, old);
    }
  }
};

}  // namespace odefuse::detail
