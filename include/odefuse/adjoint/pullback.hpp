// Runs a program for a vector-Jacobian product, which graph/transpose.hpp has made, and adds what it gives
// for the entries of tables to their sums.
#pragma once

#include "odefuse/adjoint/ordered_sum.hpp"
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

/// The reads of such arrays at constant indices. Each has one output, and one of the first pending sums.
struct FixedSites {
  OrderedSum* const* sums = nullptr;
  int count = 0;
  int first_output = 0;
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

/// The program's states are y and then further inputs. Its outputs are the product by y, any by p, and those
/// of the sites.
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
  int output_count = 0;
  int pending_count = 0;
  WorkerMemory<Team> scratch = {};

  /// For one worker: the outputs, the pending sums, and for each site the piece that those of each lane are
  /// for.
  template <class V>
  ODEFUSE_DETAIL_INLINE std::size_t scratch_bytes() const {
    return whole_lines(sizeof(V) * (output_count + pending_count) + sizeof(LaneAddresses<V>) * site_count);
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
  }

  /// Whenever p may have changed. A team compares p in each `run` instead.
  template <int Stride, class V, class S, int P>
  ODEFUSE_DETAIL_INLINE void begin([[maybe_unused]] const Vec<S, P>& p) const {
    if constexpr (!is_team<Team>) {
      if (program.slot_count > 0) take_parameters<Stride, V>(program, p, Totals<V>{nullptr, no_lanes<V>()});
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

  ODEFUSE_DETAIL_INLINE bool has_sites() const { return site_count + fixed.count > 0; }

  /// Takes in the outputs of the sites.
  template <class V, int Stride>
  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void add_to_tables(MaskOf<V> active) const {
    const V* const by_fixed = outputs<V, Stride>() + fixed.first_output;
    V* const totals = outputs<V, Stride>() + output_count;
    each_shared<Team>(0, fixed.count,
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

  /// For a lane that leaves its pack.
  template <class V, int Stride>
  ODEFUSE_DETAIL_INLINE void flush(int lane) const {
    if (fixed.count > 0) pass_on_fixed<V, Stride>(lane);
    each_shared<Team>(0, site_count, [&](int n) { pass_on_piece<V, Stride>(n, lane); });
  }

 private:
  template <class V, int Stride>
  ODEFUSE_DETAIL_INLINE V* outputs() const {
    return reinterpret_cast<V*>(own_memory<Team, Stride>(scratch, scratch_bytes<V>()));
  }

  template <class V, int Stride>
  ODEFUSE_DETAIL_INLINE LaneAddresses<V>* pieces() const {
    return reinterpret_cast<LaneAddresses<V>*>(own_memory<Team, Stride>(scratch, scratch_bytes<V>()) +
                                               scratch_bytes<V>()) -
           site_count;
  }

  template <class V, int Stride>
  ODEFUSE_DETAIL_NOINLINE void pass_on_fixed(int lane) const {
    V* const pending = outputs<V, Stride>() + output_count;
    each_shared<Team>(0, fixed.count, [&](int n) { pass_on(pending[n], lane, *fixed.sums[n]); });
  }

  template <class V>
  ODEFUSE_DETAIL_INLINE static void pass_on(V& pending, int lane, OrderedSum& sum) {
    sum.add(lane_of(pending, lane));
    set_lane(pending, lane, T(0));
  }

  template <class V, int Stride>
  ODEFUSE_DETAIL_NOINLINE void pass_on_piece(int n, int lane) const {
    const LookupSite& site = sites[n];
    const char*& piece = pieces<V, Stride>()[n][lane];
    if (piece == nullptr) return;
    OrderedSum* sums = site.sums + (piece - site.table.block) / static_cast<std::ptrdiff_t>(sizeof(T));
    V* pending = outputs<V, Stride>() + output_count + site.first_pending;
    for (int k = 0; k < site.table.columns * site.terms(); ++k) pass_on(pending[k], lane, sums[k]);
    piece = nullptr;
  }
};

/// `whole` takes y and a cotangent mu, and gives mu^T df/dy and mu^T df/dp. `other` depends on the method:
///   ESDIRK       the same, without the product by y
///   Rosenbrock   it also takes k and tau, and differentiates mu^T (df/dy k + df/dt tau)
template <class T, class Team>
struct LegPullbacks {
  Pullback<T, Team> whole;
  Pullback<T, Team> other;
};

}  // namespace odefuse::detail
