// What a right-hand side holds of a table, a bank of tables or an array. A view is valid while its owner, or
// a copy of that, lives. Every read has the type of its arguments.
#pragma once

#include <concepts>

#include "odefuse/system/table_read.hpp"

namespace odefuse {
namespace detail {

template <class... X>
using FloatingSum = Floating<std::remove_cvref_t<decltype((std::declval<X>() + ...))>>;

/// Lets the owners of data make views of them, and generated code read them.
struct ViewAccess {
  template <class View, class... Parts>
  static View make(const Parts&... parts) {
    return View(parts...);
  }

  /// `Count` neighbours along the last axis of an array, which must have that many, for the price of one
  /// index.
  template <int Count, class View, Numeric... Index>
  ODEFUSE_DETAIL_INLINE static auto run(const View& array, Index... index) {
    using X = FloatingSum<Index...>;
    return array.template read<Count>(LookupKind::element, Vec<X, sizeof...(Index)>{X(index)...});
  }
};

}  // namespace detail

/// What a right-hand side holds of a `Table`. Beyond its ends the table keeps its end values.
template <class T, int Columns, Log Logs = Log::none>
class alignas(detail::view_alignment) TableView {
 public:
  /// A view of nothing, to be assigned to.
  TableView() = default;

  /// All columns at `x`.
  template <detail::Numeric X>
  ODEFUSE_DETAIL_INLINE constexpr Vec<detail::Floating<X>, Columns> operator()(X x) const {
    return read<false, detail::Floating<X>>(x);
  }

  /// Their derivatives in `x`. At a row they are those of the interval above it.
  template <detail::Numeric X>
  ODEFUSE_DETAIL_INLINE constexpr Vec<detail::Floating<X>, Columns> slope(X x) const {
    return read<true, detail::Floating<X>>(x);
  }

 private:
  friend struct detail::ViewAccess;
  explicit TableView(const detail::TableHandle& table) : table_(table) {}

  template <bool Slope, class X>
  ODEFUSE_DETAIL_INLINE constexpr Vec<X, Columns> read(const X& x) const {
    return detail::recall_or_read<T, Columns, Logs, Slope>(table_, detail::cubic_terms, detail::Nothing{}, x);
  }

  detail::TableHandle table_;
};

/// What a right-hand side holds of a `TableBank`. A `member` may be any number, such as a parameter, and is
/// rounded down. One that the bank does not have gives NaN.
template <class T, int Columns, Log Logs = Log::none>
class alignas(detail::view_alignment) TableBankView {
 public:
  /// A view of nothing, to be assigned to.
  TableBankView() = default;

  /// All columns of a member at `x`, as a `Vec`.
  template <detail::Numeric Member, detail::Numeric X>
  ODEFUSE_DETAIL_INLINE constexpr auto operator()(Member member, X x) const {
    return read<false, detail::FloatingSum<Member, X>>(member, x);
  }

  /// Their derivatives in `x`.
  template <detail::Numeric Member, detail::Numeric X>
  ODEFUSE_DETAIL_INLINE constexpr auto slope(Member member, X x) const {
    return read<true, detail::FloatingSum<Member, X>>(member, x);
  }

  /// The number of members.
  ODEFUSE_DETAIL_INLINE constexpr int size() const { return bank_.members; }

 private:
  friend struct detail::ViewAccess;
  explicit TableBankView(const detail::TableHandle& bank) : bank_(bank) {}

  template <bool Slope, class X>
  ODEFUSE_DETAIL_INLINE constexpr Vec<X, Columns> read(const X& member, const X& x) const {
    return detail::recall_or_read<T, Columns, Logs, Slope>(bank_, bank_.terms,
                                                           detail::innermost_value(member), x);
  }

  detail::TableHandle bank_;
};

/// What a right-hand side holds of a `Table2d`. Beyond an edge the table keeps the values on that edge.
template <class T, int Columns, Log Logs = Log::none>
class Table2dView {
 public:
  /// A view of nothing, to be assigned to.
  Table2dView() = default;

  /// All columns at (`x`, `y`), as a `Vec`.
  template <detail::Numeric X, detail::Numeric Y>
  ODEFUSE_DETAIL_INLINE constexpr auto operator()(X x, Y y) const {
    return read<detail::FloatingSum<X, Y>>(x, y);
  }

 private:
  friend struct detail::ViewAccess;
  Table2dView(const detail::TableHandle& strips, const detail::TableHandle& axis)
      : strips_(strips), axis_(axis) {}

  template <class X>
  ODEFUSE_DETAIL_INLINE constexpr Vec<X, Columns> read(const X& x, const X& y) const {
    using namespace detail;
    constexpr Log in_x = has_log<Logs, Log::x> ? Log::x : Log::none;
    constexpr Log in_y = has_log<Logs, Log::y> ? Log::x : Log::none;
    const auto place = read_table_at<T, 2, in_y, false>(axis_, cubic_terms, Nothing{}, y);
    const auto powers = read_table_at<T, cubic_terms * Columns, in_x, false>(
        strips_, cubic_terms, detail::innermost_value(place[0]), x);
    Vec<X, Columns> row{};
    each<Columns>([&](int c) {
      const X* own = powers.data() + cubic_terms * c;
      row[c] = ((own[3] * place[1] + own[2]) * place[1] + own[1]) * place[1] + own[0];
      if constexpr (has_log<Logs, Log::values>) row[c] = exp(row[c]);
    });
    return row;
  }

  detail::TableHandle strips_;  ///< for each piece in y, the coefficients of its cubic as functions of x
  detail::TableHandle axis_;    ///< the number of the piece that y is in, and the fraction of it
};

/// What a right-hand side holds of an `Array`. An index may be any number. It is rounded down and kept within
/// its extent, and NaN gives NaN.
template <class T, int Rank = 1>
class ArrayView {
 public:
  /// A view of nothing, to be assigned to.
  ArrayView() = default;

  /// The element at these indices.
  template <detail::Numeric... Index>
    requires(sizeof...(Index) == Rank)
  ODEFUSE_DETAIL_INLINE constexpr auto operator()(Index... index) const {
    using X = detail::FloatingSum<Index...>;
    if constexpr ((std::integral<Index> && ...)) {
      static_assert(detail::derivatives_of<T> == 0,
                    "odefuse: at integers the element would lose its derivatives; read it with "
                    "at<of::Number<decltype(dy)>>(...)");
      return at<X>(index...);
    } else {
      return read<1>(detail::LookupKind::element, Vec<X, Rank>{X(index)...})[0];
    }
  }

  /// The element at integer indices, as the number type `X` of the right-hand side. Unlike a plain number,
  /// that can be differentiated by the element.
  template <detail::Numeric X, std::integral... Index>
    requires(sizeof...(Index) == Rank)
  ODEFUSE_DETAIL_INLINE constexpr X at(Index... index) const {
    using namespace detail;
    using V = std::remove_cvref_t<decltype(detail::innermost_value(std::declval<X>()))>;
    if constexpr (derivatives_of<T> == 0 && (Arithmetic<V> || lanes_of<V> > 1)) {
      std::ptrdiff_t n = 0;
      int axis = 0;
      ((n = n * extents_[axis] + within(index, extents_[axis]), ++axis), ...);
      X element(static_cast<RealOf<X>>(read_element<T>(array_.block(), n)));
      detail::move_element(element, array_.block(), n);
      return element;
    } else {
      return read<1>(LookupKind::element, Vec<X, Rank>{X(index)...})[0];
    }
  }

  /// With a number in place of the last index: how many elements along that axis are at most that number.
  /// It is NaN unless the array ascends along its last axis.
  template <detail::Numeric... Index>
    requires(sizeof...(Index) == Rank)
  ODEFUSE_DETAIL_INLINE constexpr auto search(Index... index) const {
    using X = detail::FloatingSum<Index...>;
    return read<1>(detail::LookupKind::search, Vec<X, Rank>{X(index)...})[0];
  }

  /// The length of an axis, counted from 0.
  ODEFUSE_DETAIL_INLINE constexpr int extent(int axis = 0) const { return extents_[axis]; }

 private:
  friend struct detail::ViewAccess;
  ArrayView(const detail::TableHandle& array, const Vec<int, Rank>& extents, bool ascends)
      : array_(array), extents_(extents), ascends_(ascends) {}

  template <class Index>
  ODEFUSE_DETAIL_INLINE static constexpr int within(Index index, int extent) {
    return index <= 0 ? 0
                      : static_cast<int>(detail::min(static_cast<std::uint64_t>(index),
                                                     static_cast<std::uint64_t>(extent - 1)));
  }

  template <int Count, class X>
  ODEFUSE_DETAIL_INLINE constexpr Vec<X, Count> read(detail::LookupKind kind,
                                                     const Vec<X, Rank>& index) const {
    using namespace detail;
    using V = std::remove_cvref_t<decltype(detail::innermost_value(index[0]))>;
    V member = 0;
    each<Rank - 1>([&](int axis) {
      member =
          member * extents_[axis] + clamp(floor(detail::innermost_value(index[axis])), 0, extents_[axis] - 1);
    });
    TableRead array = table_read<T, Count>(array_, extents_[Rank - 1], 0, kind);
    if (kind == LookupKind::search && !ascends_) array.block = nullptr;
    return detail::look_up<T, Count>(array, member, index[Rank - 1]);
  }

  detail::TableHandle array_;
  Vec<int, Rank> extents_{};
  bool ascends_ = false;
};

}  // namespace odefuse
