// What the forward pass of a gradient leaves for the backward one, and what a trajectory carries through
// both.
#pragma once

#include <cstdint>

#include "odefuse/output/columns.hpp"
#include "odefuse/state/fields.hpp"
#include "odefuse/system/table_layout.hpp"

namespace odefuse::detail {

/// What has happened, and the rows of N numbers that follow its `Checkpoint`.
enum class CheckpointKind : std::uint8_t {
  step,        ///< y0, the stages of a stiff method and, if it has saves, the cotangents of the interpolant
  projection,  ///< of y onto the algebraic equations
  save,        ///< of the state itself: its cotangent
  halt,        ///< y' and y, at a time that may have derivatives
  action,      ///< y before it
  start,       ///< y' after a halt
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

  T t, t_low, h, t_min, t_max;
  T theta;                ///< the part of a step that was taken
  std::int32_t previous;  ///< the size of the checkpoint before
  std::int16_t which;     ///< a leg, an action or a `TimeSource`
  CheckpointKind what;
  std::uint8_t flags;

  ODEFUSE_DETAIL_INLINE bool needs_pack() const { return what <= CheckpointKind::projection; }
};

/// A stack of checkpoints, in a ring that keeps the newest. Places and sizes count numbers. Each checkpoint
/// is contiguous, so the memory is longer than the capacity by the largest.
template <class T, int N>
struct CheckpointStack {
  static constexpr int row_size = (N + chunk_size<T> - 1) / chunk_size<T> * chunk_size<T>;
  static constexpr int header_size = sizeof(Checkpoint<T>) / sizeof(T);

  T* memory;
  std::int64_t capacity;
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
  ODEFUSE_DETAIL_INLINE Checkpoint<T>* push(CheckpointKind what, int which, T t, int rows) {
    if (at_limit()) return nullptr;
    auto* checkpoint = reinterpret_cast<Checkpoint<T>*>(memory + top % capacity);
    checkpoint->t = t;
    checkpoint->previous = last;
    checkpoint->which = static_cast<std::int16_t>(which);
    checkpoint->what = what;
    checkpoint->flags = 0;
    top += last = size_with(rows);
    return checkpoint;
  }

  /// Adds rows of zeros to the checkpoint on top.
  ODEFUSE_DETAIL_INLINE void extend(int rows) {
    T* end = reinterpret_cast<T*>(peek()) + last;
    for (int i = 0; i < rows * row_size; ++i) end[i] = 0;
    top += rows * row_size;
    last += rows * row_size;
  }

  /// Null if there is none, or if it has been overwritten.
  ODEFUSE_DETAIL_INLINE Checkpoint<T>* peek() const {
    if (top == 0 || top - last < floor) return nullptr;
    return reinterpret_cast<Checkpoint<T>*>(memory + (top - last) % capacity);
  }

  ODEFUSE_DETAIL_INLINE void pop(const Checkpoint<T>& checkpoint) {
    top -= last;
    last = checkpoint.previous;
  }
};

/// `S` is the number type of the forward pass, whose one derivative is the probe.
template <class S, int N, int P>
struct GradientProgress {
  using T = RealOf<S>;

  CheckpointStack<T, N> stack;
  Ivp<T, N, P> ivp;
  Record<S> record;  ///< of the first pass
  int repeats;       ///< of the forward pass
  bool refused;      ///< whether the loss is known to have no gradient

  bool halted;     ///< whether the present halt has its checkpoint
  bool moving;     ///< whether the next start follows one
  bool new_slope;  ///< for the next step
  int step_rows;   ///< before the saves, while a step is open, and otherwise 0
  int dense_terms;

  T by_probe;     ///< the derivative of the loss along the probe
  T probe_scale;  ///< the sum of the magnitudes of its terms, and of those with y for the probe
  T by_time;      ///< of the halt that is being undone
  T by_t0;
  T by_t1;
};

/// The derivatives of the loss by y, y' and p, at the point that the backward pass has reached.
template <class S, int N, int P, class V>
struct AdjointState {
  Vec<V, N> by_state;
  Vec<V, N> by_slope;
  Vec<V, N> by_initial;  ///< by y0 through the functors of the `Ivp` alone
  Vec<V, P> by_parameters;
  PerLane<GradientProgress<S, N, P>, V> progress;

  auto fields(auto visit) { return visit(by_state, by_slope, by_initial, by_parameters, progress); }
};

template <class S, int N, int P, class V>
ODEFUSE_DETAIL_INLINE AdjointState<S, N, P, V>& adjoint_of(Stored<AdjointState<S, N, P, V>>& states) {
  return states.state;
}

/// Copies the values of one lane to a row.
template <class T, class State>
ODEFUSE_DETAIL_INLINE void write_row(T* row, const State& x, int lane) {
  each<State::size()>([&](int i) { row[i] = lane_of(value_of(x[i]), lane); });
}

}  // namespace odefuse::detail
