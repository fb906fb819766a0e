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
  ODEFUSE_DETAIL_INLINE bool readable() const {
    return known() && (!compiling_for_gpu || space() != host_space);
  }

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

/// Where each lane of `x` is in a table. Beyond an end, it is at that end.
template <class V>
struct TablePlace {
  static constexpr int lanes = lanes_of<V>;
  using Real = RealOf<V>;

  Vec<int, lanes> interval;
  V offset;  ///< from the start of the interval; NaN if x is
  MaskOf<V> beyond;

  ODEFUSE_DETAIL_INLINE TablePlace(const Real* breaks, int intervals, Real density, const V& x) {
    const V inside = min(max(V(breaks[0]), x), V(breaks[intervals]));
    const auto break_after = [&](int count) {
      return from_lanes<V>([&](int lane) { return breaks[interval[lane] + count]; });
    };
    // For uneven breaks the guess is the first interval, or the last if the difference overflows.
    const V guess = min(V(static_cast<Real>(intervals)), (inside - breaks[0]) * density);
    each<lanes, lanes>(
        [&](int lane) { interval[lane] = min(static_cast<int>(lane_of(guess, lane)), intervals - 1); });
    offset = inside - break_after(0);
    // Even breaks are only nearly even, so there too the guess may be off by one.
    if (const V end = break_after(1); any(offset < 0 || (inside >= end && end < breaks[intervals]))) {
      // The lanes are searched side by side, without a branch.
      each<lanes, lanes>([&](int lane) { interval[lane] = 0; });
      for (int count = intervals; count > 1; count -= count / 2) {
        each<lanes, lanes>([&](int lane) {
          interval[lane] += breaks[interval[lane] + count / 2] <= lane_of(inside, lane) ? count / 2 : 0;
        });
      }
      offset = inside - break_after(0);
    }
    assign_where(isnan(x), offset, x);
    beyond = x < inside || x > inside;
  }

  /// Calls `out(column, derivative number order)` for one lane. Beyond the table the caller makes a slope
  /// zero. The coefficients are `cubics[((4 interval + power) columns + column) parts]`, and order is
  /// below 3.
  template <class Out>
  ODEFUSE_DETAIL_INLINE void evaluate(int lane, const Real* cubics, int columns, int parts, int order,
                                      Out out) const {
    const std::ptrdiff_t width = static_cast<std::ptrdiff_t>(columns) * parts;
    const Real u = lane_of(offset, lane);
    ODEFUSE_DETAIL_VECTORISED
    for (std::ptrdiff_t c = 0; c < columns; ++c) {
      const auto term = [&](int power) {
        return Real(order == 0   ? 1
                    : order == 1 ? power
                                 : power * (power - 1)) *
               cubics[(std::ptrdiff_t{4} * interval[lane] + power) * width + c * parts];
      };
      Real sum = term(3);
      each<3>([&](int i) {
        if (2 - i >= order) sum = multiply_add(sum, u, term(2 - i));
      });
      out(static_cast<int>(c), sum);
    }
  }
};

/// Derivative number `Order` in x of part `which` of the entries, for each lane of `x`.
template <int Order, class T, int Columns, class V>
ODEFUSE_DETAIL_INLINE Vec<V, Columns> read_lanes(const Piecewise<T, Columns>& table, const V& x, int which) {
  using Real = RealOf<T>;
  Vec<V, Columns> result;
  // The compiler uses vectors over one lane's columns, which are neighbours in memory. Were this local to its
  // branch, GCC 12 would keep the stores that clear dy before a right-hand side overwrites it.
  [[maybe_unused]] Vec<Vec<Real, Columns>, lanes_of<V>> rows;
  if (!table.residence.readable()) {
    each<Columns>([&](int c) { result[c] = missing<V>(); });
  } else if constexpr (std::is_same_v<Real, RealOf<V>>) {
    constexpr int parts = derivatives_of<T> + 1;
    const TablePlace<V> place(table.breaks, table.intervals, table.density, x);
    const Real* first = reinterpret_cast<const Real*>(table.cubics) + which;
    each<lanes_of<V>, lanes_of<V>>([&](int lane) {
      place.evaluate(lane, first, Columns, parts, Order, [&](int c, Real value) { rows[lane][c] = value; });
    });
    each<Columns>([&](int c) {
      result[c] = from_lanes<V>([&](int lane) { return rows[lane][c]; });
      if constexpr (Order > 0) assign_where(place.beyond, result[c], 0);
    });
  } else {
    result = {};
    for (int lane = 0; lane < lanes_of<V>; ++lane) {
      const auto row = read_lanes<Order>(table, static_cast<Real>(lane_of(x, lane)), which);
      each<Columns>([&](int c) { set_lane(result[c], lane, static_cast<RealOf<V>>(row[c])); });
    }
  }
  return result;
}

template <class X>
inline constexpr bool is_user_dual = false;
template <class V, int K>
inline constexpr bool is_user_dual<Dual<V, K>> = true;

template <int Order, class T, int Columns, class X>
ODEFUSE_DETAIL_INLINE constexpr Vec<X, Columns> read(const Piecewise<T, Columns>& table, const X& x) {
  if constexpr (requires { typename X::IsTracer; }) {
    Vec<X, Columns> result{};
    for (X& entry : result) entry = x;
    return result;
  } else if constexpr (requires { X::look_up(table, x, Order); }) {
    return X::look_up(table, x, Order);
  } else if constexpr (derivatives_of<X> == 0) {
    return read_lanes<Order>(table, x, 0);
  } else {
    Vec<X, Columns> result{};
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
    return result;
  }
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
