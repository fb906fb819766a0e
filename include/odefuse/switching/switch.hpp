// A solver with several legs: a tree of switches, and the part that selects a trajectory's leg from it.
#pragma once

#include <concepts>
#include <cstdint>

#include "odefuse/integrate/integrator.hpp"

namespace odefuse::detail {

inline constexpr int max_legs = 32;

/// Switch `s` lies between legs `s` and `s + 1`. Bit `s` is set while a `ByFlag` switch is on its second
/// side.
template <class V>
struct SwitchFlags {
  static constexpr bool seldom_used = true;
  PerLane<std::uint32_t, V> bits;

  auto fields(auto visit) { return visit(bits); }

  ODEFUSE_DETAIL_INLINE void set(int lane, int which, bool second) {
    bits[lane] = (bits[lane] & ~(1U << which)) | (second ? 1U << which : 0U);
  }
};

/// A rule gives each trajectory a cutoff, and then says which side runs from `next.t` on.
template <class X, class I, class S = ScalarOf<I>>
concept SwitchRule = requires(const X& rule, const I& ivp, const S& cutoff, NextTstop<S>& next) {
  { rule.cutoff(ivp) } -> std::same_as<S>;
  { rule.on_second_side(cutoff, /*flag*/ true, next) } -> std::same_as<bool>;
};

/// `Cutoff` is a number or a `FunctorRef` of the `Ivp`.
template <class Cutoff>
struct AtTime {
  static constexpr bool flagged = false;
  Cutoff time;

  template <class I>
  ODEFUSE_DETAIL_INLINE ScalarOf<I> cutoff([[maybe_unused]] const I& ivp) const {
    if constexpr (Numeric<Cutoff>) {
      return time;
    } else {
      return static_cast<ScalarOf<I>>((*time)(ivp));
    }
  }

  template <class S>
  ODEFUSE_DETAIL_INLINE static bool on_second_side(const S& cutoff, bool /*flag*/, NextTstop<S>& next) {
    next.consider(cutoff);
    return !next.ahead(value_of(cutoff));
  }
};

/// Another part sets the flag: an event, the stiffness test or the user's rule.
struct ByFlag {
  static constexpr bool flagged = true;

  template <class I>
  ODEFUSE_DETAIL_INLINE static ScalarOf<I> cutoff(const I& /*ivp*/) {
    return 0;
  }

  template <class S>
  ODEFUSE_DETAIL_INLINE static bool on_second_side(const S& /*cutoff*/, bool flag, NextTstop<S>& /*next*/) {
    return flag;
  }
};

/// `Index` is the number of the last leg of `Early`.
template <int Index, class Early, class Rule, class Late>
struct Switch {
  template <class V>
  using States = UnionOf<typename Early::template States<V>, typename Late::template States<V>>;
  using Team = typename Early::Team;
  static constexpr int index = Index;
  static constexpr int legs = Early::legs + Late::legs;
  static constexpr bool stochastic = Early::stochastic || Late::stochastic;
  static constexpr bool adaptive = Early::adaptive || Late::adaptive;  ///< in any leg
  static constexpr bool has_mass = Early::has_mass || Late::has_mass;
  static constexpr int dense_terms =
      Early::dense_terms > Late::dense_terms ? Early::dense_terms : Late::dense_terms;

  Early early;
  Rule rule;
  Late late;

  template <class Body>
  ODEFUSE_DETAIL_INLINE void visit(int leg, Body&& body) const {
    if (leg <= Index) {
      early.visit(leg, body);
    } else {
      late.visit(leg, body);
    }
  }
};

template <class Tree>
inline constexpr bool has_flagged_switch = false;
template <int Index, class Early, class Rule, class Late>
inline constexpr bool has_flagged_switch<Switch<Index, Early, Rule, Late>> =
    Rule::flagged || has_flagged_switch<Early> || has_flagged_switch<Late>;

/// Bit `s` of `sides` is set if switch `s` is on its second side.
template <class Tree>
ODEFUSE_DETAIL_INLINE int leg_on_sides([[maybe_unused]] std::uint32_t sides) {
  if constexpr (Tree::legs == 1) {
    return Tree::index;
  } else {
    return (sides >> Tree::index & 1U) != 0 ? leg_on_sides<decltype(Tree::late)>(sides)
                                            : leg_on_sides<decltype(Tree::early)>(sides);
  }
}

template <class I, int Switches>
struct LegSelection : Part {
  using S = ScalarOf<I>;

  template <class V>
  struct Cutoffs {
    static constexpr bool seldom_used = true;
    PerLane<Vec<S, Switches>, V> times;
    auto fields(auto visit) { return visit(times); }
  };
  template <class V>
  using States = StateList<SwitchFlags<V>, Cutoffs<V>>;

  ODEFUSE_DETAIL_INLINE void initialise(auto& driver, const I& ivp, bool& valid) const {
    driver.template state<SwitchFlags>().bits[driver.lane] = 0;
    if (!valid) return;
    auto& cutoffs = driver.template state<Cutoffs>().times[driver.lane];
    find_cutoffs(driver.config.solver, ivp, cutoffs);
    each<Switches>([&](int s) { valid = valid && !isnan(cutoffs[s]); });
  }

  ODEFUSE_DETAIL_INLINE void consider_tstops(auto& driver, NextTstop<S>& next) const {
    next.leg = select_leg(driver.config.solver, driver.template state<Cutoffs>().times[driver.lane],
                          driver.template state<SwitchFlags>().bits[driver.lane], next);
    if (driver.info.leg >= 0 && next.leg != driver.info.leg) ++driver.info.stats.switches;
  }

  ODEFUSE_DETAIL_INLINE void each_occurrence(auto& driver, bool at_tstop, const auto& visit) const {
    const std::uint32_t flags = driver.template state<SwitchFlags>().bits[driver.lane];
    visit(S(0), Occurrence::earlier, [&](auto& /*y*/, std::uint32_t& sides) { sides |= flags; });
    constexpr std::uint32_t timed = timed_switches<decltype(driver.config.solver)>();
    for (int s = 0; s < Switches; ++s) {
      const S& cutoff = driver.template state<Cutoffs>().times[driver.lane][s];
      const auto ahead = driver.get(driver.lanes.time.direction) * (value_of(cutoff) - driver.now());
      // A step may end short of a cutoff by less than the spacing of t.
      if ((timed >> s & 1U) == 0 || ahead > 0 ||
          (ahead == 0 && !at_tstop && driver.now() != driver.get(driver.lanes.time.last_tstop)))
        continue;
      visit(cutoff, ahead == 0 && at_tstop ? Occurrence::change : Occurrence::earlier,
            [&](auto& /*y*/, std::uint32_t& sides) { sides |= 1U << s; });
    }
  }

  ODEFUSE_DETAIL_INLINE void each_own_time(const auto& solver, const I& ivp, const auto& visit) const {
    Vec<S, Switches> cutoffs;
    find_cutoffs(solver, ivp, cutoffs);
    for (const S& cutoff : cutoffs) visit(cutoff);
  }

 private:
  template <class Tree>
  ODEFUSE_DETAIL_INLINE static constexpr std::uint32_t timed_switches() {
    if constexpr (Tree::legs == 1) {
      return 0;
    } else {
      return (decltype(Tree::rule)::flagged ? 0 : 1U << Tree::index) |
             timed_switches<decltype(Tree::early)>() | timed_switches<decltype(Tree::late)>();
    }
  }

  template <class Tree>
  ODEFUSE_DETAIL_INLINE static void find_cutoffs([[maybe_unused]] const Tree& tree,
                                                 [[maybe_unused]] const I& ivp,
                                                 [[maybe_unused]] Vec<S, Switches>& cutoffs) {
    if constexpr (Tree::legs > 1) {
      static_assert(SwitchRule<decltype(tree.rule), I>);
      cutoffs[int{Tree::index}] = tree.rule.cutoff(ivp);
      find_cutoffs(tree.early, ivp, cutoffs);
      find_cutoffs(tree.late, ivp, cutoffs);
    }
  }

  template <class Tree>
  ODEFUSE_DETAIL_INLINE static int select_leg([[maybe_unused]] const Tree& tree,
                                              [[maybe_unused]] const Vec<S, Switches>& cutoffs,
                                              [[maybe_unused]] std::uint32_t flags,
                                              [[maybe_unused]] NextTstop<S>& next) {
    if constexpr (Tree::legs == 1) {
      return Tree::index;
    } else {
      return tree.rule.on_second_side(cutoffs[int{Tree::index}], (flags >> Tree::index & 1U) != 0, next)
                 ? select_leg(tree.late, cutoffs, flags, next)
                 : select_leg(tree.early, cutoffs, flags, next);
    }
  }
};

}  // namespace odefuse::detail
