// Checks the rows that a user gives for a table, and fits curves to them.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "odefuse/host/memory.hpp"
#include "odefuse/options/tolerance.hpp"
#include "odefuse/tables/block.hpp"
#include "odefuse/tables/roughness.hpp"
#include "odefuse/tables/splines.hpp"
#include "odefuse/tables/wengert.hpp"

namespace odefuse::detail {

template <class T>
concept TableEntry = std::is_same_v<RealOf<T>, float> || std::is_same_v<RealOf<T>, double>;

/// Plain numbers, or those of a table whose entries are of the type `T`.
template <class Range, class T>
concept NumbersFor = NumberRange<const Range> || requires(const Range& range) {
  requires std::is_same_v<std::remove_cvref_t<decltype(*std::begin(range))>, T>;
};

template <class T>
using Wide = Over<T, double>;

/// Rounded to the table's precision.
template <class T, class Range>
std::vector<Wide<T>> copy_abscissae(const Range& range) {
  std::vector<Wide<T>> x;
  if constexpr (requires { std::size(range); }) x.reserve(std::size(range));
  for (const auto& number : range) x.push_back(convert_parts<Wide<T>>(static_cast<T>(number)));
  return x;
}

/// `terms` coefficients are kept for each entry.
template <class T>
void require_table_room(std::size_t rows, std::size_t columns, std::size_t terms) {
  if (rows > max_table_entries / columns) {
    throw_invalid_argument("a table of ", rows, " rows and ", columns, " columns is over the limit of ",
                           max_table_entries, " entries; thin it out");
  }
  constexpr std::size_t bytes_per_row = 160;  // for the grid, and for fitting one column
  require_memory(rows * (columns * (terms + 1) * (sizeof(Wide<T>) + sizeof(T)) + bytes_per_row), "the table",
                 "thin it out");
}

/// An entry as it was given, if that was a plain number, and otherwise `rounded`.
template <class Row>
double plain_entry([[maybe_unused]] const Row& row, [[maybe_unused]] int column,
                   [[maybe_unused]] double rounded) {
  if constexpr (Arithmetic<Row>) {
    return static_cast<double>(row);
  } else if constexpr (requires { requires Arithmetic<std::remove_cvref_t<decltype(row[column])>>; }) {
    return static_cast<double>(row[column]);
  } else {
    return rounded;
  }
}

/// The entries of each row, or their logarithms. A row is a `Vec` or array, or a number for one column.
template <class T, int Columns, class Rows>
std::vector<Vec<Wide<T>, Columns>> copy_rows(const Rows& rows, bool logarithmic) {
  std::vector<Vec<Wide<T>, Columns>> entries;
  entries.reserve(std::size(rows));
  Vec<double, Columns> largest{};
  for (const auto& given : rows) {
    const Vec<T, Columns> row(given);
    if (nan_unless_finite(row) != 0)
      throw_invalid_argument("row ", entries.size(), " of a table is not finite in its number type");
    Vec<Wide<T>, Columns> wide;
    for (int c = 0; c < Columns; ++c) {
      largest[c] = std::max(largest[c], std::abs(plain_entry(given, c, value_of(row[c]))));
      if (logarithmic && !(row[c] > 0)) {
        throw_invalid_argument("row ", entries.size(), " of a table has the entry ", value_of(row[c]),
                               "; with Log::values all must be positive in its number type");
      }
      wide[c] = convert_parts<Wide<T>>(row[c]);
      if (logarithmic) wide[c] = log(wide[c]);
    }
    entries.push_back(wide);
  }
  for (int c = 0; c < Columns; ++c) {
    if (largest[c] > 0 && largest[c] < tiny<float> && sizeof(RealOf<T>) == sizeof(float))
      throw_invalid_argument("column ", c, " of a table is at most ", largest[c],
                             ", which float cannot hold; use double, or rescale it");
  }
  return entries;
}

/// An axis in ascending order, without the padding at its ends.
template <class T>
class Axis {
  using X = Wide<T>;

 public:
  std::vector<std::size_t> order;  ///< of the rows that were given

  /// `same(i, j)` says whether two rows have the same entries, as padding does. `row` is what messages call
  /// one.
  template <class Same>
  Axis(const std::vector<X>& given, Interpolation interpolation, bool logarithmic, const char* row, Same same)
      : interpolation_(interpolation) {
    const auto repeats = [&](std::size_t i) { return given[i] == given[i - 1] && same(i, i - 1); };
    std::size_t first = 0;
    std::size_t end = given.size();
    while (end > 1 && repeats(end - 1)) --end;
    while (first + 1 < end && repeats(first + 1)) ++first;
    const std::size_t margin = margin_of(interpolation);
    if (end - first < 2 + 2 * margin) {
      throw_invalid_argument("a table with this interpolation needs at least ", 2 + 2 * margin, " ", row,
                             "s, and has ", end - first);
    }
    for (std::size_t i = first; i < end; ++i) {
      if (logarithmic && given[i] <= 0) {
        throw_invalid_argument(row, " ", i, " of a table has the abscissa ", value_of(given[i]),
                               "; on a logarithmic axis all must be positive");
      }
      x_.push_back(logarithmic ? convert_parts<X>(log(convert_parts<T>(given[i]))) : given[i]);
      if (nan_unless_finite(x_.back()) != 0)
        throw_invalid_argument(row, " ", i, " of a table is not finite in its number type");
      const std::size_t k = i - first;
      if (k > 0 && (x_[k] == x_[k - 1] || (x_[k] > x_[k - 1]) != (x_[1] > x_[0]))) {
        throw_invalid_argument(
            row, " ", i, " of a table has the abscissa ", value_of(given[i]), ", after ",
            value_of(given[i - 1]),
            "; they must be strictly monotonic in its number type, but for whole rows that "
            "are repeated at an end");
      }
      order.push_back(i);
    }
    if (x_[0] > x_[1]) {
      std::ranges::reverse(x_);
      std::ranges::reverse(order);
    }
    for (std::size_t k = margin; k + margin < x_.size(); ++k) {
      breaks_.push_back(value_of(x_[k]));
      rows_.push_back(value_of(given[order[k]]));
    }
  }

  int intervals() const { return static_cast<int>(breaks_.size()) - 1; }
  /// With the closing one.
  int pieces() const { return intervals() + 1; }

  /// `entry(i)` is that of the given row `i`.
  template <class Entry>
  std::vector<Cubic<X>> cubics(Entry entry) const {
    std::vector<X> y(order.size());
    std::ranges::transform(order, y.begin(), entry);
    std::vector<Cubic<X>> fitted = fit_cubics(x_, y, interpolation_);
    for (int i = 0; interpolation_ == Interpolation::monotone && i < intervals(); ++i)
      keep_sign<RealOf<T>>(fitted[i], value_of(y[i + 1]));
    for (int i = 0; i < pieces(); ++i) {
      if (nan_unless_finite(fitted[i]) != 0)
        throw_invalid_argument("a table's spline overflows near x = ", rows_[i],
                               "; rescale the abscissa or the entries");
    }
    return fitted;
  }

  /// The transpose of `cubics`. From `by_coefficient(piece, power)` it calls `take(i, derivative)` for
  /// each given row that is no padding.
  template <class Entry, class ByCoefficient, class Take>
  void transpose_fit(Entry entry, ByCoefficient by_coefficient, Take take) const {
    using Number = WengertList::Number;
    WengertList list;
    std::vector<Number> y(order.size());
    std::ranges::transform(order, y.begin(), [&](std::size_t i) { return list.variable(entry(i)); });
    const auto fitted = fit_cubics(std::vector<Number>(x_.begin(), x_.end()), y, interpolation_);
    for (int i = 0; i < pieces(); ++i) {
      for (int m = 0; m < cubic_terms; ++m) list.seed(fitted[i][m], by_coefficient(i, m));
    }
    list.sweep();
    for (std::size_t k = 0; k < order.size(); ++k) take(order[k], list.derivative(y[k]));
  }

  /// `cubics_of(column)` gives one for each piece.
  template <class CubicsOf>
  Curves curves(int columns, CubicsOf cubics_of) const {
    Curves made(breaks_, rows_, columns, derivatives_of<T> + 1, cubic_terms);
    const X* x = x_.data() + margin_of(interpolation_);
    for (int c = 0; c < columns; ++c) {
      const std::vector<Cubic<X>> own = cubics_of(c);
      for (int i = 0; i < pieces(); ++i) {
        const X end = i < intervals() ? x[i + 1] : X(2 * x[i] - x[i - 1]);
        made.set<X>(i, c, {own[i].data(), cubic_terms}, x[i], end);
      }
    }
    return made;
  }

  /// `entry(i, column)` is that of the given row `i`.
  template <class Entry>
  Curves fit(int columns, Entry entry) const {
    return curves(columns, [&](int c) { return cubics([&](std::size_t i) { return entry(i, c); }); });
  }

 private:
  Interpolation interpolation_;
  std::vector<X> x_;
  std::vector<double> breaks_;
  std::vector<double> rows_;
};

}  // namespace odefuse::detail
