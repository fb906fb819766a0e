// Scratch storage of a step. Small arrays are local, so that they can live in registers. Large ones are
// carved from a block that the backend owns and that all legs of a switch reuse.
#pragma once

#include <cstddef>

#include "odefuse/core/team.hpp"

namespace odefuse::detail {

inline constexpr std::size_t cache_line_bytes = 64;

ODEFUSE_DETAIL_INLINE constexpr std::size_t round_up(std::size_t n, std::size_t multiple) {
  return (n + multiple - 1) / multiple * multiple;
}

ODEFUSE_DETAIL_INLINE constexpr std::size_t whole_lines(std::size_t bytes) {
  return round_up(bytes, cache_line_bytes);
}

template <class X, int Stride>
struct Strided {
  X* first;
  ODEFUSE_DETAIL_INLINE X& operator[](std::ptrdiff_t i) const { return first[i * Stride]; }
};

/// `Stride` threads share a block, element by element, so that a warp's accesses coalesce.
template <int Stride>
struct Arena {
  static constexpr int stride = Stride;
  char* next;
  int thread;

  template <class X>
  ODEFUSE_DETAIL_INLINE Strided<X, Stride> take(int count) {
    X* first = reinterpret_cast<X*>(next);
    next += sizeof(X) * Stride * static_cast<std::size_t>(count);
    return {first + thread};
  }
};

/// Asks for a local array without zeros, which a compiler must keep once a call has seen its address. Only a
/// caller that plainly writes before it reads can do so without warnings.
struct Uninitialised {};

template <class X, int Count, bool Local, int Stride>
class Buffer {
 public:
  static constexpr std::size_t arena_bytes = Local ? 0 : sizeof(X) * Count;

  ODEFUSE_DETAIL_INLINE explicit Buffer([[maybe_unused]] Arena<Stride>& arena) : items_{} {
    if constexpr (!Local) items_ = arena.template take<X>(Count);
  }
  ODEFUSE_DETAIL_INLINE Buffer([[maybe_unused]] Arena<Stride>& arena, Uninitialised /*tag*/) {
    if constexpr (!Local) items_ = arena.template take<X>(Count);
  }
  ODEFUSE_DETAIL_INLINE X& operator[](int i) { return items_[i]; }
  ODEFUSE_DETAIL_INLINE const X& operator[](int i) const { return items_[i]; }

 private:
  std::conditional_t<Local, Vec<X, Count>, Strided<X, Stride>> items_;
};

/// `Count` of a `Vector`: the stages of a step. A shared block holds dual numbers part by part, as threads
/// that are in different legs can share it only if all its elements have one size.
template <class Vector, int Count, bool Local, int Stride>
class Rows {
  using X = typename Vector::value_type;
  static constexpr int N = Vector::size();
  static constexpr bool contiguous = Local || Stride == 1;
  static constexpr int parts = derivatives_of<X> + 1;
  using Storage =
      std::conditional_t<contiguous,
                         Buffer<std::conditional_t<Local, Vector, Vec<X, N>>, Count, Local, Stride>,
                         Buffer<ValueOf<X>, N * Count * parts, false, Stride>>;

 public:
  static constexpr std::size_t arena_bytes = Storage::arena_bytes;

  ODEFUSE_DETAIL_INLINE explicit Rows(Arena<Stride>& arena) : items_(arena) {}
  ODEFUSE_DETAIL_INLINE Rows(Arena<Stride>& arena, Uninitialised tag) : items_(arena, tag) {}

  ODEFUSE_DETAIL_INLINE X operator()(int row, int i) const {
    if constexpr (contiguous) {
      return items_[row][i];
    } else {
      X x;
      each_dual_part<X>([&](int k) { dual_part(x, k) = items_[(row * N + i) * parts + k]; });
      return x;
    }
  }

  /// Lets `write(Vector&)` produce a row, in place where the layout allows.
  template <class Write>
  ODEFUSE_DETAIL_INLINE void fill(int row, Write write) {
    if constexpr (Local || (contiguous && is_vec<Vector>)) {
      write(items_[row]);
    } else {
      Vector values;
      write(values);
      set(row, values);
    }
  }

  ODEFUSE_DETAIL_INLINE void set(int row, int i, const X& x) {
    if constexpr (contiguous) {
      items_[row][i] = x;
    } else {
      each_dual_part<X>([&](int k) { items_[(row * N + i) * parts + k] = dual_part(x, k); });
    }
  }

  ODEFUSE_DETAIL_INLINE void set(int row, const Vector& values) {
    each_own<Vector>([&](int i) { set(row, i, values[i]); });
  }

 private:
  Storage items_;
};

}  // namespace odefuse::detail
