// Reads a table or an array, in each lane at its own place and in its own member of a bank.
#pragma once

#include "odefuse/system/entry_twins.hpp"
#include "odefuse/system/plain_reads.hpp"
#include "odefuse/system/table_place.hpp"

namespace odefuse::detail {

/// `x` rounded down, and kept between 0 and `count - 1`. NaN gives 0.
template <class Real>
ODEFUSE_DETAIL_INLINE int clamped_index(Real x, int count) {
  return x >= static_cast<Real>(count) ? count - 1 : x > 0 ? min(static_cast<int>(x), count - 1) : 0;
}

template <class Real, class T>
ODEFUSE_DETAIL_INLINE const Real* array_row(const TableRead& array, T member) {
  return &stored_at<Real>(array.block) +
         std::ptrdiff_t{clamped_index(member, array.members)} * array.terms * array.parts;
}

template <class Real, class T>
ODEFUSE_DETAIL_INLINE T search_array(const TableRead& array, T member, T x) {
  if (array.block == nullptr || isnan(member) || isnan(x)) return not_a_number<T>;
  const Real* row = array_row<Real>(array, member);
  const auto element = [&](std::ptrdiff_t i) { return row[i * array.parts]; };
  int last = 0;
  for (int count = array.terms; count > 1; count -= count / 2)
    last += element(last + count / 2) <= x ? count / 2 : 0;
  return static_cast<T>(last + (element(last) <= x ? 1 : 0));
}

/// The last index at which a run of `columns` elements can start, plus one.
ODEFUSE_DETAIL_INLINE int run_starts(const TableRead& array) { return array.terms - array.columns + 1; }

/// The number of the first element of a run, in the order of C.
template <class T>
ODEFUSE_DETAIL_INLINE std::ptrdiff_t run_start(const TableRead& array, T member, T x) {
  return std::ptrdiff_t{clamped_index(member, array.members)} * array.terms +
         clamped_index(x, run_starts(array));
}

/// Calls `out(column, value)` with one part of the elements of an array from index `x` on.
template <class Real, int Group, class V, class Out>
ODEFUSE_DETAIL_INLINE void read_run(const TableRead& array, const V& member, const V& x, int part, int first,
                                    int end, Out out) {
  using T = RealOf<V>;
  if (array.block == nullptr) {
    for (int c = first; c < end; ++c) out(c, V(not_a_number<T>));
    return;
  }
  // NaN gives 0. A float may round the bound up, so that is applied again to the integer.
  const auto indices = [](const V& index, int count) {
    return [inside = min(max(V(0), index), static_cast<T>(count)), count](int lane) {
      return min(static_cast<std::ptrdiff_t>(lane_of(inside, lane)), std::ptrdiff_t{count - 1});
    };
  };
  const auto row = indices(member, array.members);
  const auto start = indices(x, run_starts(array));
  const std::ptrdiff_t stride = std::ptrdiff_t{array.parts} * sizeof(Real);
  LaneAddresses<V> at;
  each<lanes_of<V>, lanes_of<V>>([&](int lane) {
    at[lane] = array.block + (row(lane) * array.terms + start(lane)) * stride + part * sizeof(Real);
  });
  const MaskOf<V> lost = isnan(member) || isnan(x);
  const auto give = [&](int c, const V& value) { out(c, select(lost, T(not_a_number<T>), value)); };
  int c = first;
  if constexpr (constexpr int width = chunk_size<Real>; std::is_same_v<Real, T> && Group >= width) {
    if (array.parts == 1) {
      gather_run<V, Group / width>(at, give);
      c = Group / width * width;
    }
  }
  for (; c < end; ++c)
    give(c, from_lanes<V>([&](int lane) { return static_cast<T>(stored_at<Real>(at[lane] + c * stride)); }));
}

/// Calls `out(column, value)` with one part of the entries, which are of the type `Real`. The columns
/// from `first` to before `end` are computed `Group` at a time. Unless that is 1, they are all of the
/// table's.
template <class Real, int Group, class Member, class V, class Out>
ODEFUSE_DETAIL_INLINE void read_part(const TableRead& table, const Member& member, const V& x, int part,
                                     int first, int end, Out out) {
  constexpr bool banked = !std::is_same_v<Member, Nothing>;
  using T = RealOf<V>;
  if constexpr (banked) {
    if (table.kind == LookupKind::element)
      return detail::read_run<Real, Group>(table, member, x, part, first, end, out);
    if (table.kind == LookupKind::search) {
      return out(0, from_lanes<V>([&](int lane) {
                   return search_array<Real>(table, lane_of(member, lane), lane_of(x, lane));
                 }));
    }
  }
  if constexpr (std::is_same_v<Real, T>) {
    const TablePlace<V> place(table, member, x);
    for (; first < end; first += Group) {
      const auto values = place.template evaluate<Group>(part, first, table.order);
      each<Group>([&](int c) { out(first + c, values[c]); });
    }
  } else {
    for (; first < end; first += Group) {
      Vec<V, Group> values{};
      for (int lane = 0; lane < lanes_of<V>; ++lane) {
        std::conditional_t<banked, Real, Nothing> own;
        if constexpr (banked) own = static_cast<Real>(lane_of(member, lane));
        const auto row = TablePlace<Real>(table, own, static_cast<Real>(lane_of(x, lane)))
                             .template evaluate<Group>(part, first, table.order);
        each<Group>([&](int c) { set_lane(values[c], lane, static_cast<T>(row[c])); });
      }
      each<Group>([&](int c) { out(first + c, values[c]); });
    }
  }
}

/// Element `n` of an array of plain numbers, counted in the order of C.
template <class T>
ODEFUSE_DETAIL_INLINE T read_element(const char* block, std::ptrdiff_t n) {
  report_plain_read(block);
  return block == nullptr ? not_a_number<T> : (&stored_at<T>(block))[n];
}

/// Without the derivatives of any level.
template <class X>
ODEFUSE_DETAIL_INLINE constexpr const auto& innermost_value(const X& x) {
  if constexpr (derivatives_of<X> == 0) {
    return x;  // NOLINT(bugprone-return-const-ref-from-parameter)
  } else {
    return detail::innermost_value(x.value);
  }
}

/// The same read of the twin. Its block is null if there is none, as for a search.
ODEFUSE_DETAIL_INLINE TableRead twin_read(TableRead table) {
  table.block = table.kind == LookupKind::search ? nullptr : twin_of(table.block);
  return table;
}

template <class X>
inline constexpr bool is_user_dual = false;
template <class V, int K>
inline constexpr bool is_user_dual<Dual<V, K>> = true;

/// All columns at `x`, for any number type. `T` is the type of the entries, and `member` has no derivatives.
/// It is not `constexpr`, so the compiler's trace of a function succeeds only if that reads no table.
template <class T, int Columns, class Member, class X>
ODEFUSE_DETAIL_INLINE Vec<X, Columns> look_up([[maybe_unused]] const TableRead& table,
                                              [[maybe_unused]] const Member& member,
                                              [[maybe_unused]] const X& x) {
  Vec<X, Columns> result{};
  if constexpr (requires { typename X::IsTracer; }) {
    return result;
  } else if constexpr (requires { X::look_up(table, x, x, result); }) {
    if constexpr (std::is_same_v<Member, Nothing>) {
      X::look_up(table, 0, x, result);
    } else {
      X::look_up(table, member, x, result);
    }
  } else if (compiling_for_gpu && table.block == nullptr) {
    each<Columns>([&](int c) { result[c] = missing<X>(); });
  } else if constexpr (derivatives_of<X> == 0) {
    if (Arithmetic<X> && table.kind != LookupKind::search) report_plain_read(table.block);
    read_part<RealOf<T>, Columns>(table, member, x, 0, 0, table.columns,
                                  [&](int c, const X& value) { result[c] = value; });
  } else {
    const auto values = detail::look_up<T, Columns>(table, member, x.value);
    each<Columns>([&](int c) { result[c].value = values[c]; });
    if (table.kind == LookupKind::polynomial) {
      TableRead next = table;
      ++next.order;
      const auto slopes = detail::look_up<T, Columns>(next, member, x.value);
      each<Columns>(
          [&](int c) { each<derivatives_of<X>>([&](int k) { result[c].grad[k] = slopes[c] * x.grad[k]; }); });
    }
    if constexpr (moves_entries<X> && std::is_same_v<T, RealOf<X>>) {
      if (const TableRead twin = twin_read(table); twin.block != nullptr) {
        read_part<T, Columns>(twin, member, x.value, 0, 0, table.columns,
                              [&](int c, const auto& own) { dual_part(result[c], entry_part) += own; });
      }
    }
    if constexpr (is_user_dual<X> && derivatives_of<T> > 0) {
      static_assert(derivatives_of<T> == derivatives_of<X>,
                    "odefuse: the table and the Ivp need the same Dual type");
      for (int k = 0; k < derivatives_of<T> && table.kind != LookupKind::search; ++k) {
        read_part<RealOf<T>, Columns>(table, member, x.value, k + 1, 0, table.columns,
                                      [&](int c, const auto& own) { result[c].grad[k] += own; });
      }
    }
  }
  return result;
}

}  // namespace odefuse::detail
