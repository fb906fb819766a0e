// Reads the tables that a right-hand side reads at t, for all stage times of a step at once.
//
// A lookup is a chain of dependent operations, from x to its interval to the polynomial, and the right-hand
// side can do little until that ends. The chains of several times overlap, and Newton's iterations share one.
//
// The function is inlined twice more. One copy lists its reads at t, and the compiler drops the rest of it.
// In the other those reads are loads. A read takes part only if the compiler itself finds which copy it is
// in, and that x is t, as a test at run time costs what is saved. Any other read is made as usual.
#pragma once

#include "odefuse/system/call.hpp"

namespace odefuse::detail {

/// Of the views that can be read ahead. Few other members give a functor this alignment, so most functors
/// without such a view are spared the two copies.
inline constexpr std::size_t view_alignment = 16;

/// A pack of two vectors has two chains already.
template <class V>
inline constexpr bool reads_ahead = lanes_of<V> > 1 && sizeof(V) == alignof(V);

/// Nothing is read ahead beyond these.
struct ReadAheadLimits {
  static constexpr int reads = 32;    ///< at t, in one call
  static constexpr int columns = 64;  ///< of all those together
  static constexpr int times = 16;    ///< in one step
};

enum class Copy : std::uint8_t { listing, replaying };

/// Always true, but the compiler knows that only where it has been told so for the same argument. Unlike a
/// flag in memory, that knowledge outlasts any store or call.
template <Copy Which>
ODEFUSE_DETAIL_HOST_NOINLINE ODEFUSE_DETAIL_CONST bool mark(double /*t*/) noexcept {
  bool marked = true;
  __asm__("" : "+r"(marked) : "i"(static_cast<int>(Which)));  // Two equal bodies could be merged.
  return marked;
}

template <Copy Which, class V>
ODEFUSE_DETAIL_INLINE void declare_time_of(const V& t) {
  if (!mark<Which>(t.half[0][0])) __builtin_unreachable();
}

/// Whether the compiler finds this to be that copy, and `x` to be its t. Lane 0 is enough, as every operation
/// treats all lanes alike.
template <Copy Which, class X>
ODEFUSE_DETAIL_INLINE bool is_time_of(const X& x) {
  bool found = mark<Which>(value_of(x).half[0][0]);
  each<derivatives_of<X>>([&](int k) { found &= dual_part(x, k + 1).half[0][0] == 0; });
  return __builtin_constant_p(found) && found;
}

template <class V>
struct ListedRead {
  V member;
  const char* block;  ///< this and the next three as in a `TableRead`
  int members;
  int terms;
  int columns;
  /// Writes the columns at each of the times, `stride` apart.
  void (*at_times)(const ListedRead& read, const V* times, int count, V* rows, int stride);
};

/// The reads at t of one call, in their order.
template <class V>
struct ReadList {
  int count;
  int columns;
  bool valid;        ///< false if they are too many, or once a call has read other tables
  unsigned strayed;  ///< the lanes in which the last call read other members
  const V* row;      ///< of the call that replays them
  int next;
  int next_column;
  ListedRead<V> reads[ReadAheadLimits::reads];

  ODEFUSE_DETAIL_INLINE static ReadList*& current() {
    static thread_local ReadList* list = nullptr;
    return list;
  }

  /// Calls `f` with this as the current list. With a destructor for that, GCC would keep the zeros of dy.
  template <class F, class... Arguments>
  ODEFUSE_DETAIL_INLINE void serve(const F& f, Arguments&... arguments) {
    ReadList* const outer = current();
    current() = this;
    f(arguments...);
    current() = outer;
  }

  ODEFUSE_DETAIL_INLINE void enter(const ListedRead<V>& read) {
    reads[min(count++, ReadAheadLimits::reads - 1)] = read;
    columns += read.columns;
  }

  /// `member` is a `V`, or `Nothing`.
  template <class X, int Columns, class Member>
  ODEFUSE_DETAIL_INLINE Vec<X, Columns> replay(const char* block, [[maybe_unused]] const Member& member) {
    const ListedRead<V>& listed = reads[min(next, ReadAheadLimits::reads - 1)];
    const V* const first = row + min(next_column, ReadAheadLimits::columns - Columns);
    Vec<X, Columns> values;
    each<Columns>([&](int c) { values[c] = first[c]; });
    next_column += Columns;
    valid &= next++ < count && listed.block == block;
    if constexpr (!std::is_same_v<Member, Nothing>) strayed |= ~lane_bits(member == listed.member);
    return values;
  }
};

template <class V, class F, class State, class Parameters>
ODEFUSE_DETAIL_HOST_NOINLINE ODEFUSE_DETAIL_FLATTEN void list_reads(const F& __restrict f, ReadList<V>& list,
                                                                    const V& __restrict t,
                                                                    const State& __restrict y,
                                                                    const Parameters& __restrict p) {
  const Number<State> time = t;
  State unused;
  clear(unused);
  list.count = list.columns = 0;
  declare_time_of<Copy::listing>(value_of(time));
  list.serve(f, time, y, p, unused);
}

template <class V, class F, class State, class Parameters>
ODEFUSE_DETAIL_HOST_NOINLINE ODEFUSE_DETAIL_FLATTEN void replay_reads(
    const F& __restrict f, ReadList<V>& list, const V* row, const V& __restrict t, const State& __restrict y,
    const Parameters& __restrict p, State& __restrict dy) {
  const Number<State> time = t;
  list.row = row;
  list.next = list.next_column = 0;
  declare_time_of<Copy::replaying>(value_of(time));
  clear(dy);
  list.serve(f, time, y, p, dy);
}

/// The rows at the `Times` of one step. Whether a lane is served from them depends on that lane alone, as it
/// must: the copies of the function may round differently.
template <class V, int Times>
class ReadAhead {
 public:
  /// `f` is called at (t, y), which the `active` lanes have reached, so that it meets nothing that it might
  /// refuse.
  template <class F, class State, class Parameters, class GetTimes>
  ODEFUSE_DETAIL_INLINE ReadAhead(const F& f, const MaskOf<V>& active, const V& t, const State& y,
                                  const Parameters& p, GetTimes get_times) {
    list_.valid = any(active) && runs_without_branch(active, [&] { list_reads(f, list_, t, y, p); }) &&
                  list_.count > 0 && list_.count <= ReadAheadLimits::reads &&
                  list_.columns <= ReadAheadLimits::columns;
    if (!list_.valid) return;
    const Vec<V, Times> times = get_times();
    V* rows = rows_;
    for (const ListedRead<V>* read = list_.reads; read != list_.reads + list_.count; rows += read++->columns)
      read->at_times(*read, times.data(), Times, rows, list_.columns);
  }

  ODEFUSE_DETAIL_INLINE bool ready() const { return list_.valid; }

  /// dy = f(t, y, p), where `t` is time `number`. Returns the lanes that it could not serve.
  template <class F, class State, class Parameters>
  ODEFUSE_DETAIL_INLINE MaskOf<V> evaluate(const F& f, int number, const V& t, const State& y,
                                           const Parameters& p, State& dy) const {
    list_.strayed = 0;
    replay_reads(f, list_, rows_ + number * list_.columns, t, y, p, dy);
    return MaskOf<V>::from_bits(list_.valid ? list_.strayed : ~0U);
  }

 private:
  mutable ReadList<V> list_;
  V rows_[Times * ReadAheadLimits::columns];
};

}  // namespace odefuse::detail
