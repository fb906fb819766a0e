// Where results go. Output is a set of columns, each with a fixed number of bytes for each trajectory, so
// that backends can allocate, split and copy it without knowing what it holds.
#pragma once

#include <cstddef>
#include <cstdint>

#include "odefuse/core/number.hpp"
#include "odefuse/core/status.hpp"

namespace odefuse {

/// One entry of a trajectory's event log.
template <class T, int N>
struct LoggedEvent {
  T t;          ///< when it fired
  Vec<T, N> y;  ///< the state before the action
  int event;    ///< which one, counted from 0 in the order of the options
};

namespace detail {

struct Column {
  enum : std::uint8_t { values, end_states, records, leg_stats, times, event_log, path, count };
};

enum class PathKind : std::uint8_t { none, steps, dense };

template <class S>
ODEFUSE_DETAIL_INLINE void add_counts(Stats<S>& to, const Stats<S>& from, int sign) {
  to.accepted += sign * from.accepted;
  to.rejected += sign * from.rejected;
  to.rhs_calls += sign * from.rhs_calls;
  to.factorisations += sign * from.factorisations;
  to.events += sign * from.events;
}

/// What `summary()` should know of a trajectory.
struct Note {
  enum : std::uint8_t {
    reached_zero = 1,  ///< it failed with a state at or below zero that had not started there
    pivoted = 2,       ///< its sparse LU gave way to a dense one
  };
};

/// Aligned so that a GPU can write 16 bytes of it at a time.
template <class S>
struct alignas(16) Record {
  Stats<S> stats = {};
  std::int32_t first_saved = 0;
  std::int32_t saved = 0;
  std::int32_t path_rows = 0;
  Status status = Status::not_run;
  std::uint8_t leg = 0;                    ///< the last one
  std::uint8_t stability_limited_leg = 0;  ///< 1 + an explicit leg that stability held back, or 0
  std::uint8_t notes = 0;                  ///< a sum of `Note`s
};

struct OutputColumns {
  void* column[Column::count] = {};

  /// On the CPU a path grows as it needs to: makes one row's path `bytes` long at least, and returns it.
  void* (*grow_path)(void* paths, std::uint64_t row, std::size_t bytes) = nullptr;
  void* paths = nullptr;

  template <class X>
  ODEFUSE_DETAIL_INLINE X* at(int which, std::uint64_t row, std::size_t each = 1) const {
    return static_cast<X*>(column[which]) + row * each;
  }

  /// Row `used` of a path, of `width` numbers, or null if it has no room for that.
  template <class S>
  ODEFUSE_DETAIL_INLINE S* path_row(std::uint64_t row, std::int32_t used, std::int32_t capacity,
                                    std::size_t width) const {
#if !defined(__CUDA_ARCH__)
    if (capacity == 0)
      return static_cast<S*>(grow_path(paths, row, (used + std::size_t{1}) * width * sizeof(S))) +
             used * width;
#endif
    return used < capacity ? at<S>(Column::path, row, capacity * width) + used * width : nullptr;
  }
};

/// A row of a path: the time and state after a step, and for dense output that step's size, its state at the
/// full size (an event may have cut it short) and the `dense_terms` coefficients of its interpolant.
struct PathRow {
  int states;
  int dense_terms;  ///< 0 without dense output

  static constexpr int time = 0;
  static constexpr int state = 1;
  ODEFUSE_DETAIL_INLINE constexpr int step() const { return 1 + states; }
  ODEFUSE_DETAIL_INLINE constexpr int full_state() const { return 2 + states; }
  ODEFUSE_DETAIL_INLINE constexpr int dense(int term) const { return 2 + (2 + term) * states; }
  ODEFUSE_DETAIL_INLINE constexpr int width() const { return dense_terms == 0 ? step() : dense(dense_terms); }
};

}  // namespace detail
}  // namespace odefuse
