// The entries of a table's twin (system/entry_twins.hpp).
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "odefuse/core/irregular.hpp"
#include "odefuse/core/vec.hpp"

namespace odefuse::detail {

/// From 0.5 to 1 times `size`, or 1 if that is 0. The sign alternates with the sum of the entry's indices, so
/// that steps which follow a twin see each row. `number` tells the entries apart.
inline double twin_entry(double size, std::size_t index_sum, std::size_t number) {
  const double magnitude = (size > 0 ? size : 1) * (3 + irregular<double>(static_cast<int>(number))) / 4;
  return index_sum % 2 == 0 ? magnitude : -magnitude;
}

/// For the rows of a grid whose last axis has `width` of them. The size of a column is its largest
/// magnitude, and that of logarithms is 1.
template <int Columns>
std::vector<Vec<double, Columns>> twin_rows(std::vector<Vec<double, Columns>> rows, std::size_t width,
                                            bool logarithmic) {
  for (int c = 0; c < Columns; ++c) {
    double size = 0;
    for (const auto& row : rows) size = std::max(size, logarithmic ? 1 : std::abs(row[c]));
    for (std::size_t i = 0; i < rows.size(); ++i)
      rows[i][c] = twin_entry(size, i / width + i % width, i * Columns + c);
  }
  return rows;
}

}  // namespace odefuse::detail
