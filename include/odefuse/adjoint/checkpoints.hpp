// What the forward pass of a gradient leaves for the backward one.
#pragma once

#include <cstdint>

#include "odefuse/adjoint/checkpoint_pages.hpp"
#include "odefuse/core/team.hpp"
#include "odefuse/system/table_layout.hpp"

namespace odefuse::detail {

/// A GPU thread has a `Stride` above 1.
template <class Team, int Stride>
inline constexpr bool on_cpu = Stride == 1 && !is_team<Team>;

/// What has happened, and the rows of N numbers that follow its `Checkpoint`.
enum class CheckpointKind : std::uint8_t {
  step,        ///< y0, any stages that are kept and, if it has saves, the cotangents of the interpolant
  projection,  ///< of y onto the algebraic equations
  save,        ///< of the state itself: its cotangent
  halt,        ///< y' and y, at a time that may have derivatives
  action,      ///< y before it
  start,       ///< y' after a halt
  excitation,  ///< what was added to the probe
};

/// Where the time of a halt comes from, if not from the event with a number from 0 up.
struct TimeSource {
  enum : std::int8_t { t0 = -1, t1 = -2, declared = -3, last_halt = -4 };
};

template <class T>
struct alignas(chunk_bytes) Checkpoint {
  enum : std::uint8_t {
    new_slope = 1,  ///< the step's first slope is a value of f, and not the last slope of the step before
    closing = 2,
    shortened = 4,
    has_saves = 8,
    varies = 16,  ///< the time of the halt moves with y0 or p
  };

  CheckpointKind what;
  std::uint8_t flags = 0;
  std::int16_t which = 0;     ///< a leg, an action or a `TimeSource`
  std::int32_t previous = 0;  ///< the size of the checkpoint before
  T t = 0, t_low = 0, h = 0, t_min = 0, t_max = 0;
  T theta = 0;  ///< the part of a step that was taken

  ODEFUSE_DETAIL_INLINE bool needs_pack() const { return what <= CheckpointKind::projection; }
};

/// A stack of checkpoints, in a ring that keeps the newest. Places and sizes count numbers. Each member of a
/// team has a copy of this, and writes its own components of the rows.
template <class T, int N, class Team>
struct CheckpointStack {
  static constexpr int row_size = (N + chunk_size<T> - 1) / chunk_size<T> * chunk_size<T>;
  static constexpr int header_size = sizeof(Checkpoint<T>) / sizeof(T);

  PageRing<T>* ring;
  std::int64_t top;
  std::int64_t floor;  ///< what is below it has been overwritten
  std::int64_t limit;  ///< a repeated forward pass ends here
  std::int32_t last;   ///< the size of the checkpoint on top

  ODEFUSE_DETAIL_INLINE static constexpr int size_with(int rows) { return header_size + rows * row_size; }
  ODEFUSE_DETAIL_INLINE static T* row(Checkpoint<T>* checkpoint, int number) {
    return reinterpret_cast<T*>(checkpoint) + size_with(number);
  }

  ODEFUSE_DETAIL_INLINE bool at_limit() const { return top >= limit; }

  /// Null at the limit.
  ODEFUSE_DETAIL_INLINE Checkpoint<T>* push(Checkpoint<T> header, int rows) {
    if (at_limit()) return nullptr;
    auto* checkpoint = reinterpret_cast<Checkpoint<T>*>(ring->take(top));
    header.previous = last;
    change_as_leader<Team>([&] { *checkpoint = header; });
    top += last = size_with(rows);
    return checkpoint;
  }

  /// The same, without the numbers of a step.
  ODEFUSE_DETAIL_INLINE Checkpoint<T>* push(CheckpointKind what, int which, T t, int rows, int flags = 0) {
    return push({what, static_cast<std::uint8_t>(flags), static_cast<std::int16_t>(which), 0, t}, rows);
  }

  /// Gives the checkpoint on top rows of zeros for the cotangents of its saves, unless it has those.
  ODEFUSE_DETAIL_INLINE void make_room_for_saves(Checkpoint<T>& checkpoint, int rows) {
    if ((checkpoint.flags & Checkpoint<T>::has_saves) != 0) return;
    T* end = reinterpret_cast<T*>(&checkpoint) + last;
    each_shared<Team>(0, rows * row_size, [&](int i) { end[i] = 0; });
    change_as_leader<Team>([&] { checkpoint.flags |= Checkpoint<T>::has_saves; });
    top += rows * row_size;
    last += rows * row_size;
  }

  /// Null if there is none, or if it has been overwritten.
  ODEFUSE_DETAIL_INLINE Checkpoint<T>* peek() const {
    if (top == 0 || top - last < floor) return nullptr;
    return reinterpret_cast<Checkpoint<T>*>(ring->at(top - last));
  }

  ODEFUSE_DETAIL_INLINE void pop(const Checkpoint<T>& checkpoint) {
    top -= last;
    last = checkpoint.previous;
    // In a ring that has gone round, the page may hold older checkpoints too.
    if (!compiling_for_gpu && floor <= 0) ring->leave(top, last);
  }
};

/// Copies the values of one lane to a row.
template <class T, class State>
ODEFUSE_DETAIL_INLINE void write_row(T* row, const State& x, int lane) {
  each_own<State>([&](int i) { row[i] = lane_of(value_of(x[i]), lane); });
}

}  // namespace odefuse::detail
