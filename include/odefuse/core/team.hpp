// The threads that work on one trajectory, and how they share out the components of its vectors.
//
// On a CPU, and for a small system on a GPU, a thread is `Alone`. A larger system has a team of one or more
// warps. Each member holds components `member()`, `member() + size`, ... of every vector, and repeats all
// work on scalars, so the members take every branch together. A team has
//   size, member()     a power of two, and the running thread's number below it,
//   meet()             a barrier, after which each member sees what the others have written,
//   combine(x, op)     all members' x, folded by op in a fixed order, for each of them,
//   any(vote)          the same for a vote,
//   shared_memory()    the start of its shared memory, and
//   memory()           its `TeamMemory`.
#pragma once

#include <cstddef>

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

inline constexpr int warp_size = 32;
inline constexpr int most_warps_in_block = 32;

struct Alone {
  static constexpr int size = 1;
  ODEFUSE_DETAIL_INLINE static constexpr int member() { return 0; }
  ODEFUSE_DETAIL_INLINE static constexpr void meet() {}
};

template <class Team>
inline constexpr bool is_team = Team::size > 1;

/// Whether the running thread does what only one may, such as a write of the trajectory's scalars.
template <class Team>
ODEFUSE_DETAIL_INLINE constexpr bool leads() {
  return Team::member() == 0;
}

template <class Team>
ODEFUSE_DETAIL_INLINE constexpr bool owns(int component) {
  return component % Team::size == Team::member();
}

/// One thread calls `body`, which changes memory that all read.
template <class Team, class Body>
ODEFUSE_DETAIL_INLINE void change_as_leader(const Body& body) {
  Team::meet();
  if (leads<Team>()) body();
  Team::meet();
}

/// A place in a team's shared memory or, if that has no room, in its workspace.
struct TeamPlace {
  std::size_t offset = 0;
  bool in_workspace = false;
};

struct TeamMemory {
  char* workspace;
  char* exchange[2];  ///< where it puts a vector together, or anything else that all members must see
};

template <class X, class Team>
ODEFUSE_DETAIL_INLINE X* at_place(const TeamPlace& place) {
  return reinterpret_cast<X*>((place.in_workspace ? Team::memory().workspace : Team::shared_memory()) +
                              place.offset);
}

/// Whoever writes to it calls `meet` first, as others may still be reading what it held.
template <class X, class Team>
ODEFUSE_DETAIL_INLINE X& exchange_area(int which) {
  return *reinterpret_cast<X*>(Team::memory().exchange[which]);
}

/// One member's components of a vector. They are indexed as in the whole.
template <class X, int N, class Team>
class Spread {
 public:
  using value_type = X;
  static constexpr int share = (N + Team::size - 1) / Team::size;

  ODEFUSE_DETAIL_INLINE static constexpr int size() { return N; }
  ODEFUSE_DETAIL_INLINE X& operator[](int i) { return items_[position(i)]; }
  ODEFUSE_DETAIL_INLINE const X& operator[](int i) const { return items_[position(i)]; }

 private:
  /// In `each_own` the compiler knows this, so the components stay in registers.
  ODEFUSE_DETAIL_INLINE static unsigned position(int i) {
    return share == 1 ? 0 : static_cast<unsigned>(i) / Team::size;
  }

  X items_[share > 0 ? share : 1];
};

template <class X, int N, class Team>
using VectorOf = std::conditional_t<is_team<Team>, Spread<X, N, Team>, Vec<X, N>>;

template <class Vector>
struct VectorTraits {
  using Team = Alone;
};
template <class X, int N, class Members>
struct VectorTraits<Spread<X, N, Members>> {
  using Team = Members;
};

template <class Vector>
using TeamOf = typename VectorTraits<std::remove_cvref_t<Vector>>::Team;

/// `Vector` with components of the type `X`.
template <class Vector, class X>
using Like = VectorOf<X, std::remove_cvref_t<Vector>::size(), TeamOf<Vector>>;

/// Whether `Vector` is so short, for each thread, that it is kept in registers.
template <class Vector>
inline constexpr bool is_small = (Vector::size() + TeamOf<Vector>::size - 1) / TeamOf<Vector>::size *
                                     (derivatives_of<typename Vector::value_type> + 1) <=
                                 small_size;

/// Calls `body(i)` for the running thread's components.
template <class Vector, int Unrolled = small_size, class Body>
ODEFUSE_DETAIL_INLINE constexpr void each_own(Body body) {
  using Team = TeamOf<Vector>;
  constexpr int N = std::remove_cvref_t<Vector>::size();
  if constexpr (is_team<Team>) {
    each<N / Team::size, N>([&](int round) { body(Team::member() | round * Team::size); });
    if (Team::member() < N % Team::size) body(Team::member() | N / Team::size * Team::size);
  } else {
    each<N, Unrolled>(body);
  }
}

/// Calls `body(n)` for the running thread's share of the numbers from `first` to before `end`.
template <class Team, class Body>
ODEFUSE_DETAIL_INLINE void each_shared(int first, int end, Body body) {
  if constexpr (is_team<Team>) {
    ODEFUSE_DETAIL_ROLLED
    for (int n = first + Team::member(); n < end; n += Team::size) body(n);
  } else {
    for (int n = first; n < end; ++n) body(n);
  }
}

// What each member has found in its own components becomes that of the whole vector.

template <class Team, class V, class Op>
ODEFUSE_DETAIL_INLINE void combine_in([[maybe_unused]] V& x, [[maybe_unused]] Op op) {
  if constexpr (is_team<Team>) x = Team::combine(x, op);
}

template <class Team, class V>
ODEFUSE_DETAIL_INLINE void team_sum(V& x) {
  combine_in<Team>(x, [](auto a, auto b) { return a + b; });
}

template <class Team, class V>
ODEFUSE_DETAIL_INLINE void team_max(V& x) {
  combine_in<Team>(x, [](auto a, auto b) { return max(a, b); });
}

template <class Team, class V>
ODEFUSE_DETAIL_INLINE void team_min(V& x) {
  combine_in<Team>(x, [](auto a, auto b) { return min(a, b); });
}

template <class Team, class Mask>
ODEFUSE_DETAIL_INLINE void team_any([[maybe_unused]] Mask& mask) {
  if constexpr (is_team<Team>) mask = Team::any(mask);
}

template <class Team, class Mask>
ODEFUSE_DETAIL_INLINE void team_all([[maybe_unused]] Mask& mask) {
  if constexpr (is_team<Team>) mask = !Team::any(!mask);
}

/// All of `x`, for every member to read until the next use of that exchange area.
template <class X, int N>
ODEFUSE_DETAIL_INLINE const Vec<X, N>& whole(const Vec<X, N>& x, int /*area*/ = 0) {
  return x;  // NOLINT(bugprone-return-const-ref-from-parameter)
}

template <class X, int N, class Team>
ODEFUSE_DETAIL_INLINE Vec<X, N>& whole(const Spread<X, N, Team>& x, int area = 0) {
  auto& all = exchange_area<Vec<X, N>, Team>(area);
  Team::meet();
  each_own<decltype(x)>([&](int i) { all[i] = x[i]; });
  Team::meet();
  return all;
}

/// Every member calls `body` with all of `x`, which it may change.
template <class Vector, class Body>
ODEFUSE_DETAIL_INLINE void change_together(Vector& x, Body body) {
  if constexpr (is_team<TeamOf<Vector>>) {
    auto& all = whole(x, 1);
    body(all);
    TeamOf<Vector>::meet();
    each_own<Vector>([&](int i) { x[i] = all[i]; });
  } else {
    body(x);
  }
}

/// The same for a `body` that one thread runs, such as a user's.
template <class Vector, class Body>
ODEFUSE_DETAIL_INLINE void change_whole(Vector& x, Body body) {
  change_together(x, [&](auto& all) {
    if (leads<TeamOf<Vector>>()) body(all);
  });
}

/// An `X` that holds all components of some vectors: on the stack of a thread that is alone, and in an
/// exchange area for a team, whose members meet once they have filled it.
template <class X, class Team>
ODEFUSE_DETAIL_INLINE decltype(auto) common_variable([[maybe_unused]] int area = 0) {
  if constexpr (is_team<Team>) {
    Team::meet();
    return exchange_area<X, Team>(area);
  } else {
    return X{};
  }
}

/// `call_noinline`, but not for a team, whose vectors would have to leave their registers for it.
template <class Team, class Body>
ODEFUSE_DETAIL_INLINE void call_noinline_alone(const Body& body) {
  call_noinline_if<!is_team<Team>>(body);
}

// What number.hpp and math.hpp have for a `Vec`. A team has plain numbers, and so one lane.

template <class X, int N, class Team>
ODEFUSE_DETAIL_INLINE Spread<X, N, Team> lane_of(const Spread<X, N, Team>& x, int /*lane*/) {
  return x;
}

template <class X, int N, class Team, class Vector>
ODEFUSE_DETAIL_INLINE void set_lane(Spread<X, N, Team>& x, int /*lane*/, const Vector& single) {
  each_own<decltype(x)>([&](int i) { x[i] = single[i]; });
}

template <class X, int N, class Team>
ODEFUSE_DETAIL_INLINE Spread<ValueOf<X>, N, Team> values_of(const Spread<X, N, Team>& x) {
  Spread<ValueOf<X>, N, Team> values{};
  each_own<decltype(x)>([&](int i) { values[i] = value_of(x[i]); });
  return values;
}

template <class X, int N, class Team>
ODEFUSE_DETAIL_INLINE ValueOf<X> nan_unless_finite(const Spread<X, N, Team>& x) {
  ValueOf<X> sum = 0;
  each_own<decltype(x)>([&](int i) { sum += nan_unless_finite(x[i]); });
  return Team::any(sum != 0) ? not_a_number<RealOf<X>> : 0;
}

template <class X, int N, class Team>
ODEFUSE_DETAIL_INLINE void assign_where(bool mask, Spread<X, N, Team>& target, Spread<X, N, Team> source) {
  each_own<decltype(source)>([&](int i) { assign_where(mask, target[i], source[i]); });
}

}  // namespace odefuse::detail
