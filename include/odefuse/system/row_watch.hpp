// Finds the rows of tables on which steps are to land. The solver calls the right-hand side once under a
// `RowWatch`, and each table that is read at exactly t enters its next rough row there.
//
// A row's roughness is the rtol below which a step must not cross it, kept as a `roughness_level`. The levels
// are the leaves of a binary tree, with node 1 as its root, in which each node is the larger of its children.
#pragma once

#include <atomic>

#include "odefuse/scalar/branching.hpp"
#include "odefuse/system/table_lookup.hpp"

namespace odefuse::detail {

inline constexpr int smooth_level = 1;  ///< 0 is for leaves past the last row
inline constexpr int roughest_level = 64;

/// 64 + floor(log2(rtol)), within those bounds.
ODEFUSE_DETAIL_INLINE int roughness_level(float rtol) {
  const int exponent = static_cast<int>(reinterpret<std::uint32_t>(rtol) >> 23) - 127;
  return clamp(roughest_level + exponent, +smooth_level, +roughest_level);
}

/// What the lanes look for. Plain numbers are `double` here, whatever the type of time.
template <class V>
struct RowSearch {
  V t;  ///< NaN in lanes that do not search
  V after;
  V direction;
  V rtol;     ///< 0 for every row
  V nearest;  ///< of the rows beyond `after` so far, times the direction
};

struct RowWatch {
  void* search;  ///< a `RowSearch`
  int lanes;
  bool single;  ///< whether time is a `float`

  /// The host's. A GPU has no storage for each thread, so there the views of a copy of the functor point to
  /// it.
  ODEFUSE_DETAIL_SHARED_SYMBOL static const RowWatch*& current() {
    static thread_local const RowWatch* watch = nullptr;
    return watch;
  }
};

/// Sets the host's watch while it lives.
class WatchScope {
 public:
  ODEFUSE_HD explicit WatchScope([[maybe_unused]] const RowWatch& watch) {
#if !defined(__CUDA_ARCH__)
    outer_ = RowWatch::current();
    RowWatch::current() = &watch;
#endif
  }
  WatchScope(const WatchScope&) = delete;
  WatchScope& operator=(const WatchScope&) = delete;
  ODEFUSE_HD ~WatchScope() {
#if !defined(__CUDA_ARCH__)
    RowWatch::current() = outer_;
#endif
  }

 private:
  const RowWatch* outer_ = nullptr;
};

template <class F>
ODEFUSE_DETAIL_INLINE F watched_copy(const F& f, const RowWatch& watch) {
  return detail::with_changed_handles(f, [&](TableHandle& handle) {
    handle.host_block = &watch;
    handle.watched = true;
  });
}

/// How many tables the process has. While there are none, the host's solves need not look for them.
ODEFUSE_DETAIL_SHARED_SYMBOL inline std::atomic<int>& live_tables() {
  static std::atomic<int> count = 0;
  return count;
}

/// The first of the rows from `row` on, in one direction, that reaches `level`, or -1.
ODEFUSE_DETAIL_INLINE int next_rough_row(const std::uint8_t* tree, int leaves, int row, bool forward,
                                         int level) {
  const int step = forward ? 1 : -1;
  int node = leaves + row;
  while (tree[node] < level) {
    while (node > 1 && (node % 2 == 1) == forward) node /= 2;
    if (node == 1) return -1;
    node += step;
  }
  while (node < leaves) {
    node = 2 * node + (forward ? 0 : 1);
    if (tree[node] < level) node += step;
  }
  return node - leaves;
}

/// The first row beyond `after` that is rough at `rtol`, times the direction, or infinity. A table never
/// changes, so this depends on its arguments alone.
template <class Real>
ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_CONST double next_row(const char* block, int members, double member,
                                                             double after, bool forward, float rtol,
                                                             bool single) noexcept {
  if (!(member >= 0 && member < members)) return infinity<double>;
  const auto& header = (&stored_at<TableHeader<Real>>(block))[static_cast<int>(member)];
  const auto time = [&](int row) {
    const Real x = (&stored_at<Real>(block + header.rows))[row];
    return single ? static_cast<double>(static_cast<float>(x)) : static_cast<double>(x);
  };
  int below = 0;  // the number of rows before `after`, or if going forward, up to it
  for (int high = header.intervals + 1; below < high;) {
    const int middle = below + (high - below) / 2;
    if (forward ? time(middle) <= after : time(middle) < after) {
      below = middle + 1;
    } else {
      high = middle;
    }
  }
  const int first = forward ? below : below - 1;
  const int row = first < 0 || first > header.intervals
                      ? -1
                      : next_rough_row(&stored_at<std::uint8_t>(block + header.roughness), header.leaves,
                                       first, forward, roughness_level(rtol));
  return row < 0 ? infinity<double> : forward ? time(row) : -time(row);
}

/// For `unrolls_rare_paths`, it reads the search lane by lane and makes one store.
template <class Real, class V>
ODEFUSE_DETAIL_INLINE void enter_rows(const RowWatch& watch, const TableHandle& table, const V& member,
                                      const V& x) {
  auto& search = *static_cast<RowSearch<V>*>(watch.search);
  unsigned lanes = lane_bits(x == search.t);
  if constexpr (lanes_of<V> > 1) lanes &= branching().lanes;
  const char* block = table.block();
  const int members = table.members;
  search.nearest = from_lanes<V>([&](int lane) {
    return min(static_cast<double>(lane_of(search.nearest, lane)),
               next_row<Real>(block, (lanes >> lane & 1U) != 0 ? members : 0, lane_of(member, lane),
                              lane_of(search.after, lane), lane_of(search.direction, lane) > 0,
                              static_cast<float>(lane_of(search.rtol, lane)), watch.single));
  });
}

/// Tells the watch, if there is one, that a member of a bank is read at `x`.
template <class Real, class Member, class X>
ODEFUSE_DETAIL_INLINE void report_read([[maybe_unused]] const TableHandle& table,
                                       [[maybe_unused]] const Member& member, [[maybe_unused]] const X& x) {
  using V = std::remove_cvref_t<decltype(detail::innermost_value(x))>;
  if constexpr (Arithmetic<V> || lanes_of<V> > 1) {
#if defined(__CUDA_ARCH__)
    const auto* watch = table.watched ? static_cast<const RowWatch*>(table.host_block) : nullptr;
#else
    const RowWatch* watch = RowWatch::current();
#endif
    using Value = std::conditional_t<Arithmetic<V>, double, V>;
    const Value which = member;
    const Value at = detail::innermost_value(x);
    if (watch != nullptr && watch->lanes == lanes_of<V> &&
        (Arithmetic<V> || watch->single == (sizeof(RealOf<V>) == 4))) [[unlikely]]
      call_noinline_if<!unrolls_rare_paths<V>>(
          [watch, &table, which, at] { detail::enter_rows<Real>(*watch, table, which, at); });
  }
}

}  // namespace odefuse::detail
