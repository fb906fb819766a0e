// One member of a bank while it is being made: polynomials in double precision, on common intervals.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "odefuse/scalar/dual.hpp"

namespace odefuse::detail {

template <class To, class From>
To convert_parts(const From& from) {
  To to = 0;
  for (int k = 0; k <= derivatives_of<From>; ++k)
    dual_part(to, k) = static_cast<RealOf<To>>(dual_part(from, k));
  return to;
}

/// A series is one part of one column. The polynomials are in the fraction of their interval.
class Curves {
 public:
  std::vector<double> breaks;           ///< the ends of the intervals, ascending
  std::vector<double> rows;             ///< the same, before any logarithm
  std::vector<std::uint8_t> roughness;  ///< a level for each
  int columns;
  int parts;
  int terms;

  Curves(std::vector<double> ends, std::vector<double> given, int column_count, int part_count,
         int term_count)
      : breaks(std::move(ends)),
        rows(std::move(given)),
        columns(column_count),
        parts(part_count),
        terms(term_count),
        coefficients_((breaks.size() + 2) * series() * terms) {}

  int intervals() const { return static_cast<int>(breaks.size()) - 1; }
  int series() const { return columns * parts; }
  double width(int interval) const { return breaks[interval + 1] - breaks[interval]; }

  /// Interval `intervals()` is the closing piece, as wide as the one before. The next, and -1, hold the end
  /// values.
  std::span<const double> polynomial(int interval, int which) const {
    return std::span(coefficients_).subspan(position(interval, which), terms);
  }

  /// `start` and `end` are the interval's, for their derivatives. What is stored is the derivative at a fixed
  /// x, where theta changes by -(d start + theta d width) / width.
  template <class X>
  void set(int interval, int column, std::span<const X> given, const X& start = 0, const X& end = 0) {
    const auto count = static_cast<int>(given.size());
    for (int part = 0; part < parts; ++part) {
      const int which = part * columns + column;
      double* own = &coefficients_[position(interval, which)];
      for (int m = 0; m < count; ++m) own[m] = dual_part(given[m], part);
      if (interval == 0) coefficients_[position(-1, which)] = own[0];
      if (interval == intervals()) coefficients_[position(interval + 1, which)] = own[0];
      for (int m = 1; part > 0 && m < count; ++m) {
        const double slope = m * value_of(given[m]) / width(std::min(interval, intervals() - 1));
        own[m - 1] -= slope * dual_part(start, part);
        own[m] -= slope * (dual_part(end, part) - dual_part(start, part));
      }
    }
  }

 private:
  std::size_t position(int interval, int which) const {
    return (static_cast<std::size_t>(interval + 1) * series() + which) * terms;
  }

  std::vector<double> coefficients_;
};

}  // namespace odefuse::detail
