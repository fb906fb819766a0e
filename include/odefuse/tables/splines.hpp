// The cubic on each interval of a table, for each kind of interpolation. `x` is ascending, and `X` is double
// or a dual number over it.
#pragma once

#include <cstddef>
#include <vector>

#include "odefuse/core/vec.hpp"

namespace odefuse::detail {

/// Coefficients of the powers of the distance from the interval's start.
template <class X>
using Cubic = Vec<X, 4>;

/// The slopes at the knots of the not-a-knot spline (de Boor, A Practical Guide to Splines, chapter IV).
/// Three points give their parabola and two their line.
template <class X>
std::vector<X> not_a_knot_slopes(const std::vector<double>& x, const std::vector<X>& y) {
  const std::size_t n = x.size();
  const auto h = [&](std::size_t i) { return x[i + 1] - x[i]; };
  const auto secant = [&](std::size_t i) { return X((y[i + 1] - y[i]) / h(i)); };
  if (n == 2) return {secant(0), secant(0)};
  if (n == 3) {
    const X bend = (secant(1) - secant(0)) / (h(0) + h(1));
    return {secant(0) - bend * h(0), secant(0) + bend * h(0), secant(1) + bend * h(1)};
  }
  const auto end_row = [&](std::size_t outer, std::size_t inner) {
    const double both = h(outer) + h(inner);
    return X(((h(outer) + 2 * both) * h(inner) * secant(outer) + h(outer) * h(outer) * secant(inner)) / both);
  };
  // The tridiagonal system, eliminated as it is built.
  std::vector<double> upper(n);
  std::vector<X> slope(n);
  upper[0] = (h(0) + h(1)) / h(1);
  slope[0] = end_row(0, 1) / h(1);
  for (std::size_t i = 1; i < n; ++i) {
    const bool last = i == n - 1;
    const double lower = last ? h(i - 1) + h(i - 2) : h(i);
    const double pivot = (last ? h(i - 2) : 2 * (h(i - 1) + h(i))) - lower * upper[i - 1];
    const X right = last ? end_row(i - 1, i - 2) : X(3 * (h(i) * secant(i - 1) + h(i - 1) * secant(i)));
    upper[i] = h(i - 1) / pivot;
    slope[i] = (right - lower * slope[i - 1]) / pivot;
  }
  for (std::size_t i = n - 1; i-- > 0;) slope[i] -= upper[i] * slope[i + 1];
  return slope;
}

template <class X>
Cubic<X> hermite_cubic(double h, const X& y0, const X& y1, const X& slope0, const X& slope1) {
  const X secant = (y1 - y0) / h;
  return {y0, slope0, (3 * secant - 2 * slope0 - slope1) / h, (slope0 + slope1 - 2 * secant) / h / h};
}

/// The B-spline with the knots `x` and the control points `y` between rows `i` and `i + 1`, by de Boor's
/// recurrence on polynomials. The knots go on past each end at the spacing there.
template <class X>
Cubic<X> b_spline_cubic(const std::vector<double>& x, const std::vector<X>& y, std::size_t i) {
  const auto knot = [&](int offset) {
    const std::size_t n = x.size();
    if (i == 1 && offset == -2) return 2 * x[0] - x[1] - x[i];
    return (i + offset == n ? 2 * x[n - 1] - x[n - 2] : x[i + offset]) - x[i];
  };
  Vec<Cubic<X>, 4> points{};
  for (int j = 0; j < 4; ++j) points[j][0] = y[i + j - 1];
  for (int level = 1; level < 4; ++level) {
    for (int j = 3; j >= level; --j) {
      const double left = knot(j - 3);
      const double width = knot(j + 1 - level) - left;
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

}  // namespace odefuse::detail
