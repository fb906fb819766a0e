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

/// What one lane looks for.
struct RowSearch {
  double t;
  double after;
  double nearest;  ///< beyond `after`, so far; at first infinite, with the sign of the direction
  int level;       ///< the least that counts
  bool forward;
};

struct RowWatch {
  RowSearch* searches;  ///< for each lane
  unsigned lanes;       ///< those that search
  int width;            ///< the lanes of the numbers that the function is given
  bool single;          ///< whether time is a `float`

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
  F copy = f;
  detail::each_handle(f, [&](std::size_t offset, Residence /*word*/) {
    auto& handle = *reinterpret_cast<TableHandle*>(&reinterpret_cast<char&>(copy) + offset);
    handle.host_block = &watch;
    handle.watched = true;
  });
  return copy;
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

/// The first row beyond `after` that reaches `level`, or an infinite time. A table never changes, so this
/// depends on its arguments alone. Told that, GCC can still drop the zeros of dy that a right-hand side
/// overwrites.
template <class Real>
ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_CONST double time_of_next_row(const char* block, int member,
                                                                     double after, bool forward, int level,
                                                                     bool single) noexcept {
  const auto& header = (&stored_at<TableHeader<Real>>(block))[member];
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
                                       first, forward, level);
  return row >= 0 ? time(row) : forward ? infinity<double> : -infinity<double>;
}

template <class Real, class V>
ODEFUSE_DETAIL_INLINE void enter_rows(const RowWatch& watch, const char* block, int members, V member, V x) {
  if (block == nullptr || watch.width != lanes_of<V>) return;
  unsigned lanes = watch.lanes;
  if constexpr (lanes_of<V> > 1) lanes &= branching().lanes;
  for (; lanes != 0; lanes &= lanes - 1) {
    const int lane = lowest_bit(lanes);
    const auto index = lane_of(member, lane);
    RowSearch& search = watch.searches[lane];
    if (!(lane_of(x, lane) == search.t && index >= 0 && static_cast<double>(index) < members)) continue;
    const double row = time_of_next_row<Real>(block, static_cast<int>(index), search.after, search.forward,
                                              search.level, watch.single);
    search.nearest = search.forward ? min(search.nearest, row) : max(search.nearest, row);
  }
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
    if (watch != nullptr) [[unlikely]]
      detail::enter_rows<Real, V>(*watch, table.block(), table.members, member, detail::innermost_value(x));
  }
}

}  // namespace odefuse::detail
