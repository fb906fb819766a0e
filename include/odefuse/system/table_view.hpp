// Table lookup inside a right-hand side. Every kind of interpolation is stored as a cubic on each interval.
#pragma once

#include <cmath>
#include <cstdint>

#include "odefuse/scalar/dual.hpp"

namespace odefuse {
namespace detail {

/// Where memory is: on the host, or on the GPU with a number from 0 up.
inline constexpr int host_space = -1;

/// The first word of a view: its memory space, under a signature by which a backend can find the views inside
/// a user's functor.
class Residence {
 public:
  Residence() = default;  ///< of a view of no table
  explicit constexpr Residence(int space)
      : bits_(signature + static_cast<std::uint64_t>(space - host_space)) {}

  ODEFUSE_DETAIL_INLINE bool known() const { return bits_ - signature < spaces; }
  ODEFUSE_DETAIL_INLINE int space() const { return static_cast<int>(bits_ - signature) + host_space; }

 private:
  static constexpr std::uint64_t signature = 0x9d2c'5680'0def'0400;
  static constexpr std::uint64_t spaces = 1024;
  std::uint64_t bits_ = 0;
};

/// `T` is the type of the entries; abscissae never have derivatives.
template <class T, int Columns>
struct Piecewise {
  using Real = RealOf<T>;
  Residence residence;
  const Real* breaks = nullptr;  ///< `intervals + 1`, ascending
  const T* cubics = nullptr;     ///< [interval][power of (x - break)][column]
  int intervals = 0;
  Real density = 0;  ///< intervals for each unit of x if the breaks are even, and 0 otherwise
};

/// One rounding wherever the hardware allows, so that the compiler has no choice that could differ by lane.
template <class T>
ODEFUSE_DETAIL_INLINE T multiply_add(T a, T b, T c) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__CUDA_ARCH__)
  return std::fma(a, b, c);
#else
  return a * b + c;
#endif
}

/// The interval of each of `x`, which are inside the table. They are searched side by side, without a branch.
template <class T, int Columns, class Real, int Lanes>
ODEFUSE_DETAIL_INLINE Vec<int, Lanes> find_intervals(const Piecewise<T, Columns>& table,
                                                     const Vec<Real, Lanes>& x) {
  Vec<int, Lanes> found{};
  if (table.density > 0) {
    const Real low = table.breaks[0];
    for (int lane = 0; lane < Lanes; ++lane)
      found[lane] = min(static_cast<int>((x[lane] - low) * table.density), table.intervals - 1);
    // Even breaks are only even to rounding, so the guess may be off by one.
    for (int lane = 0; lane < Lanes; ++lane) {
      const Real* ends = table.breaks + found[lane];
      if (x[lane] < ends[0] || x[lane] >= ends[1]) [[unlikely]]
        found[lane] = min(found[lane] + (x[lane] < ends[0] ? -1 : 1), table.intervals - 1);
    }
    return found;
  }
  for (int count = table.intervals; count > 1; count -= count / 2) {
    for (int lane = 0; lane < Lanes; ++lane)
      found[lane] += table.breaks[found[lane] + count / 2] <= x[lane] ? count / 2 : 0;
  }
  return found;
}

/// Derivative number `Order` in x of part `which` of the entries, for each lane of `x`.
template <int Order, class T, int Columns, class V>
ODEFUSE_DETAIL_INLINE Vec<V, Columns> read_lanes(const Piecewise<T, Columns>& table, const V& x, int which) {
  using Real = RealOf<T>;
  Vec<V, Columns> result{};
#if defined(__CUDA_ARCH__)
  const bool readable = table.residence.known() && table.residence.space() != host_space;
#else
  const bool readable = table.residence.known();
#endif
  if (!readable) {
    each<Columns>([&](int c) { result[c] = missing<V>(); });
    return result;
  }
  constexpr int lanes = lanes_of<V>;
  const Real low = table.breaks[0];
  const Real high = table.breaks[table.intervals];
  // Each loop is simple enough for the compiler to use vectors: over the lanes, or over one lane's columns.
  Vec<Real, lanes> wanted;
  Vec<Real, lanes> inside;
  for (int lane = 0; lane < lanes; ++lane) {
    wanted[lane] = static_cast<Real>(lane_of(x, lane));
    inside[lane] = min(max(low, wanted[lane]), high);
  }
  const Vec<int, lanes> intervals = find_intervals(table, inside);
  Vec<Vec<Real, Columns>, lanes> rows;
  for (int lane = 0; lane < lanes; ++lane) {
    const Real u = inside[lane] - table.breaks[intervals[lane]];
    const T* cubic = table.cubics + static_cast<std::ptrdiff_t>(intervals[lane]) * 4 * Columns;
    each<Columns>([&](int c) {
      const auto term = [&](int power) {
        const int factor = Order == 0 ? 1 : Order == 1 ? power : power * (power - 1);
        return Real(factor) * dual_part(cubic[power * Columns + c], which);
      };
      Real sum = term(3);
      each<3 - Order>([&](int i) { sum = multiply_add(sum, u, term(2 - i)); });
      rows[lane][c] = Order > 0 && (wanted[lane] < low || wanted[lane] > high) ? 0 : sum;
    });
  }
  Vec<Vec<RealOf<V>, lanes>, Columns> columns;
  for (int lane = 0; lane < lanes; ++lane)
    each<Columns>([&](int c) { columns[c][lane] = static_cast<RealOf<V>>(rows[lane][c]); });
  each<Columns>([&](int c) {
    memcpy(static_cast<void*>(&result[c]), &columns[c], sizeof(V));
    assign_where(isnan(x), result[c], x);
  });
  return result;
}

template <class X>
inline constexpr bool is_user_dual = false;
template <class V, int K>
inline constexpr bool is_user_dual<Dual<V, K>> = true;

template <int Order, class T, int Columns, class X>
ODEFUSE_DETAIL_INLINE constexpr Vec<X, Columns> read(const Piecewise<T, Columns>& table, const X& x) {
  Vec<X, Columns> result{};
  if constexpr (requires { typename X::IsTracer; }) {
    for (X& entry : result) entry = x;
  } else if constexpr (requires { X::look_up(table, x, Order); }) {
    result = X::look_up(table, x, Order);
  } else if constexpr (derivatives_of<X> == 0) {
    result = read_lanes<Order>(table, x, 0);
  } else {
    const auto values = read<Order>(table, x.value);
    const auto slopes = read<Order + 1>(table, x.value);
    each<Columns>([&](int c) {
      result[c].value = values[c];
      each<derivatives_of<X>>([&](int k) { result[c].grad[k] = slopes[c] * x.grad[k]; });
    });
    if constexpr (is_user_dual<X> && derivatives_of<T> > 0) {
      static_assert(derivatives_of<T> == derivatives_of<X>,
                    "odefuse: the table and the Ivp need the same Dual type");
      for (int k = 0; k < derivatives_of<T>; ++k) {
        const auto own = read_lanes<Order>(table, x.value, k + 1);
        each<Columns>([&](int c) { result[c].grad[k] += own[c]; });
      }
    }
  }
  return result;
}

}  // namespace detail

template <class T, int Columns>
class Table;

/// What a functor holds of a `Table`. It is valid while the table, or a copy of it, lives.
template <class T, int Columns>
class TableView {
 public:
  TableView() = default;

  /// All columns at `x`, in the type of `x`. Beyond its ends the table keeps its end values.
  template <detail::Numeric X>
  ODEFUSE_DETAIL_INLINE constexpr Vec<detail::Floating<X>, Columns> operator()(X x) const {
    return detail::read<0, T, Columns, detail::Floating<X>>(pieces_, x);
  }

 private:
  friend class Table<T, Columns>;
  explicit TableView(const detail::Piecewise<T, Columns>& pieces) : pieces_(pieces) {}

  detail::Piecewise<T, Columns> pieces_;
};

}  // namespace odefuse
