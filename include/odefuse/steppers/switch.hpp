// A solver as the loop sees it: a tree whose leaves are legs, numbered from the left. The loop asks it which
// leg comes next and until when, and never sees a switch.
#pragma once

#include <cstdint>

#include "odefuse/system/call.hpp"

namespace odefuse::detail {

/// Collects the declared times (cutoffs, jumps, timed actions) around a point of a trajectory.
template <class S>
struct NextTstop {
  using T = RealOf<S>;
  T t;
  T direction;
  S stop;  ///< the nearest one ahead, or else the end of the span
  bool stop_declared = false;
  bool start_declared = false;

  ODEFUSE_DETAIL_INLINE bool ahead(T time) const { return direction * time > direction * t; }

  ODEFUSE_DETAIL_INLINE void consider(const S& time) {
    const T at = value_of(time);
    start_declared = start_declared || at == t;
    if (!ahead(at) || direction * at > direction * value_of(stop)) return;
    if (at != value_of(stop)) stop = time;
    stop_declared = true;
  }
};

inline constexpr int max_legs = 32;

/// A trajectory's own view of the switches. Switch `s` lies between legs `s` and `s + 1`.
template <class S, int Switches>
struct SwitchState {
  Vec<S, Switches> cutoffs;
  std::uint32_t flipped;  ///< a bit for each switch without a cutoff that is on its second side
};

/// `Automatic` legs are the two sides of an `auto_switch`.
template <class Method, class Equations, class StepControl, bool Automatic>
struct Leg {
  using Scheme = typename Method::Scheme;
  using System = Equations;
  using Controller = StepControl;
  static constexpr int legs = 1;
  static constexpr int dense_terms = Scheme::dense_terms;
  static constexpr bool automatic = Automatic;
  static constexpr const char* name = Method::name;

  System system;
  Controller controller;
  typename System::T explicit_limit;  ///< the stability limit of the other side of an `auto_switch`

  template <int First, class I, class State>
  ODEFUSE_DETAIL_INLINE void find_cutoffs(const I& /*ivp*/, State& /*state*/) const {}

  template <int First, class State, class S>
  ODEFUSE_DETAIL_INLINE int select_leg(const State& /*state*/, NextTstop<S>& /*horizon*/) const {
    return First;
  }

  template <int First, class Body>
  ODEFUSE_DETAIL_INLINE void visit(int /*leg*/, Body&& body) const {
    body(*this, Int<First>{});
  }
};

/// `Cutoff` is a number, a `FunctorRef` functor of the `Ivp`, or `Nothing` for a switch that the loop flips.
template <class Early, class Cutoff, class Late>
struct Switch {
  static constexpr int legs = Early::legs + Late::legs;
  static constexpr int dense_terms =
      Early::dense_terms > Late::dense_terms ? Early::dense_terms : Late::dense_terms;

  Early early;
  Cutoff cutoff;
  Late late;

  template <int First, class I, class State>
  ODEFUSE_DETAIL_INLINE void find_cutoffs(const I& ivp, State& state) const {
    auto& own = state.cutoffs[First + Early::legs - 1];
    if constexpr (std::is_same_v<Cutoff, Nothing>) {
      own = 0;
    } else if constexpr (Numeric<Cutoff>) {
      own = cutoff;
    } else {
      own = static_cast<ScalarOf<I>>((*cutoff)(ivp));
    }
    early.template find_cutoffs<First>(ivp, state);
    late.template find_cutoffs<First + Early::legs>(ivp, state);
  }

  template <int First, class State, class S>
  ODEFUSE_DETAIL_INLINE int select_leg(const State& state, NextTstop<S>& next) const {
    constexpr int own = First + Early::legs - 1;
    bool passed = (state.flipped >> own & 1U) != 0;
    if constexpr (!std::is_same_v<Cutoff, Nothing>) {
      next.consider(state.cutoffs[own]);
      passed = !next.ahead(value_of(state.cutoffs[own]));
    }
    return passed ? late.template select_leg<own + 1>(state, next)
                  : early.template select_leg<First>(state, next);
  }

  /// Calls `body(leg, Int<its number>{})`.
  template <int First, class Body>
  ODEFUSE_DETAIL_INLINE void visit(int leg, Body&& body) const {
    if (leg < First + Early::legs) {
      early.template visit<First>(leg, body);
    } else {
      late.template visit<First + Early::legs>(leg, body);
    }
  }
};

/// Calls `body(leg, Int<its number>{})` for every leg. Unlike `visit` it is host code, and so may `body` be.
template <int First = 0, class Tree, class Body>
void each_leg(const Tree& tree, const Body& body) {
  if constexpr (Tree::legs == 1) {
    body(tree, Int<First>{});
  } else {
    each_leg<First>(tree.early, body);
    each_leg<First + decltype(tree.early)::legs>(tree.late, body);
  }
}

}  // namespace odefuse::detail
