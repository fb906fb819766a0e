// Runs a program for a vector-Jacobian product, which graph/transpose.hpp has made, and adds what it gives
// for the entries of tables to their sums.
#pragma once

#include "odefuse/adjoint/checkpoints.hpp"
#include "odefuse/adjoint/ordered_sum.hpp"
#include "odefuse/adjoint/outer_products.hpp"
#include "odefuse/core/arena.hpp"
#include "odefuse/system/team_program.hpp"

namespace odefuse::detail {

/// A read of a table whose entries are differentiated by.
struct LookupSite {
  TableRead table;
  int first_output;  ///< x, then the member of the bank, and then the cotangent of each column
  int first_pending;
  OrderedSum* sums;  ///< one for each number in the table's block

  ODEFUSE_DETAIL_INLINE int terms() const { return table.kind == LookupKind::polynomial ? cubic_terms : 1; }
};

/// The reads of such arrays at constant indices. Each has one of the first pending sums. The first have
/// an output each, and the others are among the `OuterProducts`.
struct FixedSites {
  OrderedSum* const* sums = nullptr;
  int count = 0;
  int first_output = 0;
  int outputs = 0;
};

/// A time, and its number among those that a team has foreseen, or -1.
template <class V>
struct StageTime {
  V t;
  int foreseen = -1;
};

/// A program adds its product by p to the totals itself, except in a team, whose members hold those, and with
/// a rule on signs, which may have it run again.
template <class System>
inline constexpr Target target_by_parameters =
    is_team<typename System::Team> || System::Signs::constrained ? Target::output : Target::total;

/// Where the inputs are among the states of a program. After y comes a cotangent mu. For a curvature a
/// direction k and a time tau follow that, and all three come again for each further stage.
struct PullbackInputs {
  int states;

  ODEFUSE_DETAIL_INLINE constexpr int cotangent(int stage) const { return states + stage * (2 * states + 1); }
  ODEFUSE_DETAIL_INLINE constexpr int direction(int stage) const { return cotangent(stage) + states; }
};

/// The program's outputs are the product by y, any by p, those of the sites, and the factors of the outer
/// products.
///
/// A lane adds up what it has for a piece of a table by itself, and passes that on when it leaves the piece.
/// So the terms of each `OrderedSum` depend on their trajectory alone. The members of a team share out the
/// sites.
template <class T, class Team>
struct Pullback {
  ProgramOf<T, Team> program;
  const LookupSite* sites = nullptr;
  int site_count = 0;
  FixedSites fixed;
  OuterProducts products;
  int output_count = 0;
  int pending_count = 0;
  WorkerMemory<Team> scratch = {};

  /// For one worker: the outputs, the pending sums and any factors that it holds back. At the end are its own
  /// sums for the fixed sites, and for each other site the piece that the pending sums of each lane are for.
  template <class V, int Stride>
  ODEFUSE_DETAIL_INLINE std::size_t scratch_bytes() const {
    const std::size_t own =
        on_cpu<Team, Stride> ? products.held_bytes<V>() + sizeof(OwnSum) * fixed.count : 0;
    return whole_lines(sizeof(V) * (output_count + pending_count) + own +
                       sizeof(LaneAddresses<V>) * site_count);
  }

  template <class V, int Stride>
  ODEFUSE_DETAIL_INLINE void clear() const {
    if (program.slot_count == 0) return;
    each_shared<Team>(0, program.slot_count, [&](int i) {
      if constexpr (is_team<Team>) {
        at_place<V, Team>(program.slots)[i] = 0;
      } else {
        slots_of<V, Stride>(program)[i] = 0;
      }
    });
    each_shared<Team>(0, output_count + pending_count, [&](int i) { outputs<V, Stride>()[i] = 0; });
    each_shared<Team>(0, site_count, [&](int site) { pieces<V, Stride>()[site] = {}; });
    if constexpr (on_cpu<Team, Stride>) {
      if (products.row_count > 0) held<V>()->count = 0;
      for (int n = 0; n < fixed.count; ++n) own_sums<V>()[n] = {};
    }
  }

  /// Whenever p may have changed. A team compares p in each `run` instead.
  template <int Stride, class V, class S, int P>
  ODEFUSE_DETAIL_INLINE void begin([[maybe_unused]] const Vec<S, P>& p) const {
    if constexpr (!is_team<Team>) {
      if (program.slot_count > 0) take_parameters<Stride, V>(program, p, Totals<V>{nullptr, no_lanes<V>()});
    }
  }

  /// The program's states, which keep their values from run to run.
  template <class V, int Stride, int P>
  ODEFUSE_DETAIL_INLINE auto inputs() const {
    if constexpr (is_team<Team>) {
      return at_place<V, Team>(program.slots) + program.slot_of_p + P;
    } else {
      return Strided<V, Stride>{&slots_of<V, Stride>(program)[program.slot_of_p + P]};
    }
  }

  /// Returns the outputs. `write_inputs(slots)` gives the program's states.
  template <int Stride, class V, int P, class Write>
  ODEFUSE_DETAIL_INLINE const V* run(const StageTime<V>& time, [[maybe_unused]] const Vec<V, P>& p,
                                     [[maybe_unused]] const Totals<V>& totals, Write write_inputs) const {
    V* out = outputs<V, Stride>();
    if constexpr (is_team<Team>) {
      V* slots = enter_program<Team, V>(program, time.t, p, time.foreseen, write_inputs);
      run_passes<Team>(program, program.of_y, slots, out);
    } else {
      write_inputs(take_time<Stride, V, P>(program, time.t, totals));
      run_stage<Stride>(program, program.of_y, out, 1, totals);
    }
    return out;
  }

  /// Takes in the factors among the outputs.
  template <int Stride, class V>
  ODEFUSE_DETAIL_INLINE void hold_products([[maybe_unused]] const Totals<V>& totals) const {
    if constexpr (on_cpu<Team, Stride>) {
      if (products.row_count == 0) return;
      products.hold(*held<V>(), outputs<V, 1>(), totals.wanted);
      if (held<V>()->count == OuterProducts::depth) add_products<Stride>(totals.first);
    }
  }

  /// Completes the derivatives by p and the pending sums.
  template <int Stride, class V>
  ODEFUSE_DETAIL_INLINE void add_products([[maybe_unused]] V* by_parameters) const {
    if constexpr (on_cpu<Team, Stride>) {
      if (products.row_count > 0 && held<V>()->count > 0)
        products.add(*held<V>(), by_parameters, outputs<V, 1>() + output_count);
    }
  }

  ODEFUSE_DETAIL_INLINE bool has_sites() const { return site_count + fixed.outputs > 0; }

  /// Takes in the outputs of the sites.
  template <class V, int Stride>
  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void add_to_tables(MaskOf<V> active) const {
    const V* const by_fixed = outputs<V, Stride>() + fixed.first_output;
    V* const totals = outputs<V, Stride>() + output_count;
    each_shared<Team>(0, fixed.outputs,
                      [&](int n) { assign_where(active, totals[n], totals[n] + by_fixed[n]); });
    each_shared<Team>(0, site_count, [&](int n) {
      const LookupSite& site = sites[n];
      const V* out = outputs<V, Stride>() + site.first_output;
      const V* cotangents = out + 2;
      MaskOf<V> wanted = no_lanes<V>();
      for (int c = 0; c < site.table.columns; ++c) wanted = wanted || cotangents[c] != 0;
      wanted = wanted && active;
      if (!any(wanted)) return;
      LaneAddresses<V> piece{};
      Vec<V, cubic_terms> weights{};
      if (site.table.kind == LookupKind::polynomial) {
        const TablePlace<V> place(site.table, out[1], out[0]);
        weights = place.weights();
        each_lane(wanted, [&](int lane) { piece[lane] = place.coefficients(lane); });
      } else {
        weights[0] = 1;
        each_lane(wanted, [&](int lane) {
          piece[lane] = site.table.block +
                        run_start(site.table, lane_of(out[1], lane), lane_of(out[0], lane)) * sizeof(T);
        });
      }
      LaneAddresses<V>& held = pieces<V, Stride>()[n];
      each_lane(wanted, [&](int lane) {
        if (held[lane] == piece[lane]) return;
        pass_on_piece<V, Stride>(n, lane);
        held[lane] = piece[lane];
      });
      V* pending = outputs<V, Stride>() + output_count + site.first_pending;
      for (int c = 0; c < site.table.columns; ++c) {
        for (int m = 0; m < site.terms(); ++m, ++pending)
          assign_where(wanted, *pending, *pending + cotangents[c] * weights[m]);
      }
    });
  }

  /// For the lanes that leave their pack. Only the first round of a trajectory counts.
  template <class V, int Stride>
  ODEFUSE_DETAIL_INLINE void flush(const MaskOf<V>& leaving, const MaskOf<V>& first_round) const {
    if (fixed.count > 0) pass_on_fixed<V, Stride>(leaving, leaving && first_round);
    each_shared<Team>(0, site_count, [&](int n) {
      each_lane(leaving, [&](int lane) { pass_on_piece<V, Stride>(n, lane); });
    });
  }

  /// For a CPU thread that has no more work.
  template <class V>
  ODEFUSE_DETAIL_INLINE void pass_on_own_sums() const {
    for (int n = 0; n < fixed.count; ++n) fixed.sums[n]->add(own_sums<V>()[n]);
  }

 private:
  template <class V, int Stride>
  ODEFUSE_DETAIL_INLINE V* outputs() const {
    return reinterpret_cast<V*>(own_memory<Team, Stride>(scratch, scratch_bytes<V, Stride>()));
  }

  template <class V, int Stride>
  ODEFUSE_DETAIL_INLINE LaneAddresses<V>* pieces() const {
    return reinterpret_cast<LaneAddresses<V>*>(own_memory<Team, Stride>(scratch, scratch_bytes<V, Stride>()) +
                                               scratch_bytes<V, Stride>()) -
           site_count;
  }

  template <class V>
  ODEFUSE_DETAIL_INLINE OuterProducts::Held<V>* held() const {
    return reinterpret_cast<OuterProducts::Held<V>*>(outputs<V, 1>() + output_count + pending_count);
  }

  template <class V>
  ODEFUSE_DETAIL_INLINE OwnSum* own_sums() const {
    return reinterpret_cast<OwnSum*>(pieces<V, 1>()) - fixed.count;
  }

  template <class V, int Stride>
  ODEFUSE_DETAIL_NOINLINE void pass_on_fixed(MaskOf<V> leaving, MaskOf<V> counted) const {
    V* const pending = outputs<V, Stride>() + output_count;
    each_shared<Team>(0, fixed.count, [&](int n) {
      each_lane(counted, [&](int lane) {
        if constexpr (on_cpu<Team, Stride>) {
          own_sums<V>()[n].add(lane_of(pending[n], lane));
        } else {
          fixed.sums[n]->add(lane_of(pending[n], lane));
        }
      });
      assign_where(leaving, pending[n], T(0));
    });
  }

  template <class V, int Stride>
  ODEFUSE_DETAIL_NOINLINE void pass_on_piece(int n, int lane) const {
    const LookupSite& site = sites[n];
    const char*& piece = pieces<V, Stride>()[n][lane];
    if (piece == nullptr) return;
    OrderedSum* sums = site.sums + (piece - site.table.block) / static_cast<std::ptrdiff_t>(sizeof(T));
    V* pending = outputs<V, Stride>() + output_count + site.first_pending;
    for (int k = 0; k < site.table.columns * site.terms(); ++k) {
      sums[k].add(lane_of(pending[k], lane));
      set_lane(pending[k], lane, T(0));
    }
    piece = nullptr;
  }
};

/// `whole` takes y and a cotangent mu, and gives mu^T df/dy and mu^T df/dp. `other` depends on the method:
///   ESDIRK       the same, without the product by y
///   Rosenbrock   the curvature: the derivatives of mu^T (df/dy k + df/dt tau), summed over the stages
template <class T, class Team>
struct LegPullbacks {
  Pullback<T, Team> whole;
  Pullback<T, Team> other;
  int kept_stages = 0;  ///< in the checkpoint of a step
};

}  // namespace odefuse::detail
