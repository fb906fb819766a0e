// What the read of a view does around the lookup: its logarithms, the report to a `RowWatch`, and its part in
// reading ahead.
#pragma once

#include "odefuse/system/read_ahead.hpp"
#include "odefuse/system/row_watch.hpp"

namespace odefuse {

/// What a table takes the logarithm of before it interpolates. Join them with `|`.
enum class Log : std::uint8_t {
  none = 0,    ///< of nothing
  x = 1,       ///< of the abscissa
  y = 2,       ///< of the second abscissa of a `Table2d`
  values = 4,  ///< of the entries
};

/// Both logarithms.
ODEFUSE_HD constexpr Log operator|(Log a, Log b) {
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
  return static_cast<Log>(static_cast<int>(a) | static_cast<int>(b));
}

namespace detail {

template <Log Set, Log One>
inline constexpr bool has_log = (static_cast<int>(Set) & static_cast<int>(One)) != 0;

template <class T, int Columns>
ODEFUSE_DETAIL_INLINE TableRead table_read(const TableHandle& table, int terms, int order = 0,
                                           LookupKind kind = LookupKind::polynomial) {
  constexpr int parts = derivatives_of<T> + 1;
  const char* block = table.block();
#if !defined(__CUDA_ARCH__)
  if (block == nullptr && kind == LookupKind::polynomial)
    block = reinterpret_cast<const char*>(&blank_table<RealOf<T>, Columns * parts>);
#endif
  return {block, table.members, terms, Columns, parts, order, sizeof(RealOf<T>), kind};
}

/// Zero and what is below it lie before the start of a logarithmic axis.
template <bool Logarithmic, class X>
ODEFUSE_DETAIL_INLINE X coordinate(const X& x) {
  if constexpr (Logarithmic) {
    return log(max(x, RealOf<X>(tiny<RealOf<X>>)));
  } else {
    return x;
  }
}

/// The columns of a table, or their slopes, at `x`.
template <class T, int Columns, Log Logs, bool Slope, class Member, class X>
ODEFUSE_DETAIL_INLINE Vec<X, Columns> read_table_at(const TableHandle& table, int terms, const Member& member,
                                                    const X& x) {
  if constexpr (std::is_same_v<Member, Nothing>) {
    detail::report_read<RealOf<T>>(table, 0, x);
  } else {
    detail::report_read<RealOf<T>>(table, member, x);
  }
  const X at = detail::coordinate<has_log<Logs, Log::x>>(x);
  auto row = detail::look_up<T, Columns>(table_read<T, Columns>(table, terms, Slope ? 1 : 0), member, at);
  if constexpr (Slope && has_log<Logs, Log::x>)
    each<Columns>([&](int c) { row[c] = select(x <= 0, X(0), row[c] / x); });
  if constexpr (has_log<Logs, Log::values> && Slope) {
    const auto logs = detail::look_up<T, Columns>(table_read<T, Columns>(table, terms), member, at);
    each<Columns>([&](int c) { row[c] = row[c] * exp(logs[c]); });
  } else if constexpr (has_log<Logs, Log::values>) {
    each<Columns>([&](int c) { row[c] = exp(row[c]); });
  }
  return row;
}

/// A `ListedRead::at_times`. The cells of all times come first, so that no round of the second loop waits for
/// its own.
template <class T, int Columns, Log Logs, class Member, class V>
ODEFUSE_DETAIL_HOST_NOINLINE ODEFUSE_DETAIL_FLATTEN void read_at_times(const ListedRead<V>& read,
                                                                       const V* times, int count, V* rows,
                                                                       int stride) {
  constexpr bool banked = !std::is_same_v<Member, Nothing>;
  constexpr bool logarithmic = has_log<Logs, Log::x>;
  constexpr int lanes = lanes_of<V>;
  const int terms = banked ? read.terms : cubic_terms;
  const TableRead table{read.block, read.members, terms, Columns, 1, 0, sizeof(T), LookupKind::polynomial};
  Member member;
  if constexpr (banked) member = read.member;
  const TableCells<V, Member> cells(table, member);
  V logs[logarithmic ? ReadAheadLimits::times : 1];
  const V* const x = logarithmic ? logs : times;
  std::int32_t cell[ReadAheadLimits::times][lanes];
  for (int n = 0; n < count; ++n) {
    if constexpr (logarithmic) logs[n] = coordinate<true>(times[n]);
    const V position = cells.position(x[n]);
    each<lanes, lanes>([&](int lane) { cell[n][lane] = static_cast<std::int32_t>(lane_of(position, lane)); });
  }
  for (std::ptrdiff_t n = 0; n < count; ++n) {
    const TablePlace<V> place(table, cells, x[n], [&](int lane) { return cell[n][lane]; });
    const auto row = place.template evaluate<Columns, cubic_terms / chunk_size<T>>(0, 0, 0);
    each<Columns>([&](int c) { rows[n * stride + c] = row[c]; });
  }
  for (std::ptrdiff_t n = 0; has_log<Logs, Log::values> && n < count; ++n)
    each<Columns>([&](int c) { rows[n * stride + c] = exp(rows[n * stride + c]); });
}

/// One column, for the copy that lists the reads. That seldom uses it, and an unused call of a constant
/// function is dropped.
template <class T, int Columns, Log Logs, class Member, class V, class Vector = typename V::Vector>
ODEFUSE_DETAIL_HOST_NOINLINE ODEFUSE_DETAIL_CONST Vector read_column(const char* block, int members,
                                                                     int terms, Vector member, Vector x,
                                                                     int column) noexcept {
  ListedRead<V> read{{}, block, members, terms, Columns, nullptr};
  V at;
  V row[Columns];
  read.member.half[0] = member;
  at.half[0] = x;
  read_at_times<T, Columns, Logs, Member>(read, &at, 1, row, Columns);
  return row[column].half[0];
}

/// `read_table_at`, with the help of read_ahead.hpp.
template <class T, int Columns, Log Logs, bool Slope, class Member, class X>
ODEFUSE_DETAIL_INLINE Vec<X, Columns> recall_or_read(const TableHandle& table, int terms,
                                                     const Member& member, const X& x) {
  using V = ValueOf<X>;
  if constexpr (!Slope && reads_ahead<V> && std::is_same_v<T, RealOf<X>> &&
                Columns <= ReadAheadLimits::columns) {
    if (is_time_of<Copy::replaying>(x))
      return ReadList<V>::current()->template replay<X, Columns>(table_read<T, Columns>(table, terms).block,
                                                                 member);
    if (is_time_of<Copy::listing>(x)) {
      const char* block = table_read<T, Columns>(table, terms).block;
      V which = 0;
      if constexpr (!std::is_same_v<Member, Nothing>) which = member;
      ReadList<V>::current()->enter(
          {which, block, table.members, terms, Columns, &read_at_times<T, Columns, Logs, Member, V>});
      Vec<X, Columns> row{};
      each<Columns>([&](int c) {
        dual_part(row[c], 0).half[0] = read_column<T, Columns, Logs, Member, V>(
            block, table.members, terms, which.half[0], value_of(x).half[0], c);
      });
      return row;
    }
  }
  return detail::read_table_at<T, Columns, Logs, Slope>(table, terms, member, x);
}

}  // namespace detail
}  // namespace odefuse
