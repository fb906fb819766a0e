// The entries of a table's twin (system/entry_twins.hpp).
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <vector>

#include "odefuse/core/irregular.hpp"
#include "odefuse/core/vec.hpp"

namespace odefuse::detail {

/// Makes the twins of one solve. No two are alike, or they would cancel in a difference of equal tables.
class TwinEntries {
 public:
  /// From 0.5 to 1 times `size`, or 1 if that is 0. The sign alternates with the sum of the entry's indices,
  /// so that steps which follow a twin see each row.
  double next(double size, std::size_t index_sum) {
    constexpr std::size_t period = std::size_t{1} << 30;
    const double fraction = (3 + irregular<double>(static_cast<int>(made_++ % period))) / 4;
    return (size > 0 ? size : 1) * (index_sum % 2 == 0 ? fraction : -fraction);
  }

  /// The magnitude of an entry, or 0 for one so large that it can only be a marker, such as the end of a
  /// grid.
  template <class T>
  static double size_of(double entry) {
    return entry * entry < std::numeric_limits<T>::max() ? std::abs(entry) : 0;
  }

  /// For the rows of a grid whose last axis has `width` of them. The size of a column is its largest
  /// magnitude, and that of logarithms is 1.
  template <class T, int Columns>
  std::vector<Vec<double, Columns>> for_rows(std::vector<Vec<double, Columns>> rows, std::size_t width,
                                             bool logarithmic) {
    for (int c = 0; c < Columns; ++c) {
      double size = 0;
      for (const auto& row : rows) size = std::max(size, logarithmic ? 1 : size_of<T>(row[c]));
      for (std::size_t i = 0; i < rows.size(); ++i) rows[i][c] = next(size, i / width + i % width);
    }
    return rows;
  }

 private:
  std::size_t made_ = 0;
};

}  // namespace odefuse::detail
