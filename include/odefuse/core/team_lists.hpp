// The lists that a team walks: rows that have an item for each member, with a barrier after each row.
//
// A warp has nothing to do while it waits for a load, and a branch costs it about as much. So all members
// take a row alike, and they load the items of several rows, a group, at once.
#pragma once

#include <cstdint>
#include <cstring>

#include "odefuse/core/team.hpp"

namespace odefuse::detail {

/// Member m takes item first + row width + min(m, width - 1), so rows that are not full end with an idle
/// item.
struct alignas(16) GroupHead {
  static constexpr std::int16_t end = -1;  ///< the kind that follows the last group

  int first = 0;
  int width = 1;
  std::int16_t kind = end;
  std::int16_t rows = 0;
  int detail = 0;
};

/// Reads 16 bytes of a list in one load. They may have been written as plain `int`s.
template <class X>
  requires(sizeof(X) == 16)
ODEFUSE_DETAIL_INLINE X read_listed(const X* address) {
#if defined(__CUDA_ARCH__)
  const int4 words = *reinterpret_cast<const int4*>(address);
  const void* const source = &words;
#else
  const void* const source = address;
#endif
  X x;
  std::memcpy(static_cast<void*>(&x), source, sizeof x);
  return x;
}

/// Calls `body(head)` for each group. `head` is the first, and `later` points to the others.
template <class Body>
ODEFUSE_DETAIL_INLINE void each_group(GroupHead head, const GroupHead* later, Body body) {
  ODEFUSE_DETAIL_ROLLED
  while (head.kind != GroupHead::end) {
    const GroupHead next = read_listed(later++);
    body(head);
    head = next;
  }
}

template <class Team, int Row, class Items, class Body>
ODEFUSE_DETAIL_INLINE void take_rows_from(int rows, const Items& items, Body body) {
  body(items[Row]);
  Team::meet();
  if constexpr (Row + 1 < Items::size()) {
    if (Row + 1 < rows) take_rows_from<Team, Row + 1>(rows, items, body);
  }
}

/// Calls `body(read(number of the member's item))` for each row of a group, which has at most `Rows`.
template <class Team, int Rows, class Read, class Body>
ODEFUSE_DETAIL_INLINE void take_rows(const GroupHead& head, Read read, Body body) {
  const int first = head.first + min(Team::member(), head.width - 1);
  Vec<decltype(read(0)), Rows> items;
  each<Rows, Rows>([&](int row) { items[row] = read(first + row * head.width); });
  take_rows_from<Team, 0>(head.rows, items, body);
}

}  // namespace odefuse::detail
