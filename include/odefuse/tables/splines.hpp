// The cubic on each interval of a table, for each kind of interpolation. `x` is ascending, and `X` is double,
// a dual number over it, or a `WengertList::Number`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "odefuse/system/table_layout.hpp"

namespace odefuse {

/// The curve between the rows of a table.
enum class Interpolation : std::uint8_t {
  linear,    ///< straight lines
  cubic,     ///< the not-a-knot spline through the rows
  bspline,   ///< the cubic B-spline with the rows as control points, from the second row to the last but one
  monotone,  ///< a cubic with a continuous slope that stays between each two rows
};

namespace detail {

/// Coefficients of the powers of the fraction of the interval.
template <class X>
using Cubic = Vec<X, cubic_terms>;

/// The rows at each end that only steer the curve.
inline std::size_t margin_of(Interpolation interpolation) {
  return interpolation == Interpolation::bspline ? 1 : 0;
}

/// The slopes at the knots of the not-a-knot spline (de Boor, A Practical Guide to Splines, chapter IV),
/// given the widths and the secants of at least two intervals. Three points give their parabola.
template <class X>
std::vector<X> not_a_knot_slopes(const std::vector<X>& h, const std::vector<X>& secant) {
  const std::size_t n = h.size() + 1;
  if (n == 3) {
    const X bend = (secant[1] - secant[0]) / (h[0] + h[1]);
    return {secant[0] - bend * h[0], secant[0] + bend * h[0], secant[1] + bend * h[1]};
  }
  const auto end_row = [&](std::size_t outer, std::size_t inner) {
    const X both = h[outer] + h[inner];
    return X(((h[outer] + 2 * both) * h[inner] * secant[outer] + h[outer] * h[outer] * secant[inner]) / both);
  };
  // The tridiagonal system, eliminated as it is built.
  std::vector<X> upper(n);
  std::vector<X> slope(n);
  upper[0] = (h[0] + h[1]) / h[1];
  slope[0] = end_row(0, 1) / h[1];
  for (std::size_t i = 1; i < n; ++i) {
    const bool last = i == n - 1;
    const X lower = last ? h[i - 1] + h[i - 2] : h[i];
    const X pivot = (last ? h[i - 2] : 2 * (h[i - 1] + h[i])) - lower * upper[i - 1];
    const X right = last ? end_row(i - 1, i - 2) : X(3 * (h[i] * secant[i - 1] + h[i - 1] * secant[i]));
    upper[i] = h[i - 1] / pivot;
    slope[i] = (right - lower * slope[i - 1]) / pivot;
  }
  for (std::size_t i = n - 1; i-- > 0;) slope[i] -= upper[i] * slope[i + 1];
  return slope;
}

/// The slopes of PCHIP: weighted harmonic means of the secants (Fritsch and Butland 1984, SIAM J. Sci. Stat.
/// Comput. 5, 300), and at each end the parabola's, limited to keep the shape.
template <class X>
std::vector<X> monotone_slopes(const std::vector<X>& h, const std::vector<X>& secant) {
  const auto alike = [](const X& a, const X& b) { return (a > 0 && b > 0) || (a < 0 && b < 0); };
  const auto at_end = [&](std::size_t outer, std::size_t inner) {
    const X slope = secant[outer] + (secant[outer] - secant[inner]) * (h[outer] / (h[outer] + h[inner]));
    const X steepest = 3 * secant[outer];
    return !alike(slope, steepest) ? X(0) : alike(slope - steepest, slope) ? steepest : slope;
  };
  const std::size_t n = h.size() + 1;
  std::vector<X> slope(n, X(0));
  slope[0] = at_end(0, 1);
  slope[n - 1] = at_end(n - 2, n - 3);
  for (std::size_t i = 1; i + 1 < n; ++i) {
    if (!alike(secant[i - 1], secant[i])) continue;
    const X weight = (2 * h[i] + h[i - 1]) / (3 * (h[i] + h[i - 1]));
    slope[i] = secant[i - 1] * (secant[i] / (weight * secant[i] + (1 - weight) * secant[i - 1]));
  }
  return slope;
}

/// Moves a monotone cubic that touches 0 away from it, by the rounding error of reading it in `Real`, so that
/// no read has the wrong sign. `end` is the entry of the next row.
template <class Real, class X>
void keep_sign(Cubic<X>& cubic, double end) {
  constexpr double reading_error = 16 * double{epsilon<Real>};  // relative to the fall
  const double start = value_of(cubic[0]);
  if (start != 0 && end / start >= 0 && end / start < reading_error) cubic[3] += reading_error * start;
  if (start == 0 && cubic[1] == 0 && (cubic[2] < 0) != (end < 0)) cubic[2] -= value_of(cubic[2]);
}

/// The B-spline with the knots `x` and the control points `y` between rows `i` and `i + 1`, by de Boor's
/// recurrence on polynomials. The knots go on past each end at the spacing there.
template <class X>
Cubic<X> b_spline_cubic(const std::vector<X>& x, const std::vector<X>& y, std::size_t i) {
  const auto knot = [&](int offset) {
    const std::size_t n = x.size();
    const X at = i == 1 && offset == -2 ? 2 * x[0] - x[1]
                 : i + offset == n      ? 2 * x[n - 1] - x[n - 2]
                                        : x[i + offset];
    return X((at - x[i]) / (x[i + 1] - x[i]));
  };
  Vec<Cubic<X>, 4> points{};
  for (int j = 0; j < 4; ++j) points[j][0] = y[i + j - 1];
  for (int level = 1; level < 4; ++level) {
    for (int j = 3; j >= level; --j) {
      const X left = knot(j - 3);
      const X width = knot(j + 1 - level) - left;
      const Cubic<X> own = points[j];
      const Cubic<X>& before = points[j - 1];
      for (int m = 0; m < 4; ++m) {
        points[j][m] = before[m] - (own[m] - before[m]) * (left / width);
        if (m > 0) points[j][m] += (own[m - 1] - before[m - 1]) / width;
      }
    }
  }
  return points[3];
}

/// One for each interval inside the margins, and then the closing piece (system/table_layout.hpp).
template <class X>
std::vector<Cubic<X>> fit_cubics(const std::vector<X>& x, const std::vector<X>& y,
                                 Interpolation interpolation) {
  const std::size_t count = x.size() - 1 - 2 * margin_of(interpolation);
  std::vector<Cubic<X>> cubics(count + 1);
  if (interpolation == Interpolation::bspline) {
    for (std::size_t i = 0; i < count; ++i) cubics[i] = b_spline_cubic(x, y, i + 1);
    // The first piece of the mirrored spline, read backwards.
    const Cubic<X> back = b_spline_cubic<X>({x.rbegin(), x.rend()}, {y.rbegin(), y.rend()}, 1);
    cubics[count] = {back[0], 0 - back[1], back[2], 0 - back[3]};
    return cubics;
  }
  for (std::size_t i = 0; i < count; ++i) cubics[i] = {y[i], y[i + 1] - y[i], 0, 0};
  cubics[count] = {y[count], cubics[count - 1][1], 0, 0};
  if (interpolation == Interpolation::linear || count == 1) return cubics;
  std::vector<X> h(count);
  std::vector<X> secant(count);
  for (std::size_t i = 0; i < count; ++i) {
    h[i] = x[i + 1] - x[i];
    secant[i] = cubics[i][1] / h[i];
  }
  const auto slope =
      interpolation == Interpolation::cubic ? not_a_knot_slopes(h, secant) : monotone_slopes(h, secant);
  for (std::size_t i = 0; i < count; ++i) {
    const X rise = cubics[i][1];
    const X first = slope[i] * h[i];
    const X last = slope[i + 1] * h[i];
    cubics[i] = {y[i], first, 3 * rise - 2 * first - last, first + last - 2 * rise};
    if (i + 1 == count) cubics[count] = {y[count], last, first + 2 * last - 3 * rise, cubics[i][3]};
  }
  return cubics;
}

}  // namespace detail
}  // namespace odefuse
