// A table of functions of one variable, which right-hand sides read through views.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <mutex>
#include <vector>

#include "odefuse/backend/executor.hpp"
#include "odefuse/options/step_options.hpp"
#include "odefuse/tables/splines.hpp"

namespace odefuse {

enum class Interpolation : std::uint8_t {
  linear,
  cubic,    ///< the not-a-knot spline through the rows
  bspline,  ///< the cubic B-spline with the rows as control points, from the second row to the last but one
};

namespace detail {

inline constexpr std::size_t max_table_entries = 100'000'000;

}  // namespace detail

/// `Columns` functions on a common grid. `T` may be a `Dual`, for derivatives with respect to the entries.
/// Copies share their data, which never changes.
template <class T, int Columns>
class Table {
  static_assert(Columns > 0, "odefuse: a table has at least one column beside its abscissa");
  using Real = detail::RealOf<T>;
  using Wide = detail::Over<T, double>;

 public:
  /// `x` is strictly ascending or descending. Each of `rows` is a `Vec` or array, or a number for one column.
  template <detail::NumberRange Abscissae = std::vector<double>, class Rows = std::vector<Vec<T, Columns>>>
  Table(const Abscissae& x, const Rows& rows, Interpolation interpolation) {
    const auto count = static_cast<std::size_t>(std::size(rows));
    const std::size_t least = interpolation == Interpolation::bspline ? 4 : 2;
    if (count < least)
      detail::throw_invalid_argument("a table with this interpolation needs at least ", least,
                                     " rows, and has ", count);
    if (count > detail::max_table_entries / Columns) {
      detail::throw_invalid_argument("a table of ", count, " rows and ", Columns,
                                     " columns is over the limit of ", detail::max_table_entries,
                                     " entries; thin it out");
    }
    detail::require_memory(count * (5 * Columns + 4) * sizeof(Wide), "the table", "thin it out");
    std::vector<double> grid = detail::copy_numbers(x);
    if (grid.size() != count)
      detail::throw_invalid_argument("a table has ", grid.size(), " abscissae and ", count,
                                     " rows; they must be as many");
    std::vector<Vec<T, Columns>> entries;
    entries.reserve(count);
    for (const auto& row : rows) entries.push_back(Vec<T, Columns>(row));
    check(grid, entries);
    if (grid[0] > grid[1]) {
      std::reverse(grid.begin(), grid.end());
      std::reverse(entries.begin(), entries.end());
    }
    fit(grid, entries, interpolation);
  }

  /// A view for a solve on `backend`. For a GPU, the first call copies the table there.
  template <detail::OfKind<detail::Kind::Backend> Backend>
  TableView<T, Columns> view(const Backend& backend) const {
    using Executor = detail::Executor<Backend>;
    const int space = Executor::memory_space(backend);
    const std::lock_guard lock(data_->mutex);
    auto& copies = data_->copies;
    auto copy = std::find_if(copies.begin(), copies.end(), [&](const Copy& c) { return c.space == space; });
    if (copy == copies.end()) {
      const auto upload = [&](const auto& array) {
        return Executor::upload_table(backend, array.data(), array.size() * sizeof array[0]);
      };
      copy = copies.insert(copies.end(), Copy{space, upload(data_->breaks), upload(data_->cubics)});
    }
    return TableView<T, Columns>({detail::Residence(space), static_cast<const Real*>(copy->breaks.get()),
                                  static_cast<const T*>(copy->cubics.get()),
                                  static_cast<int>(data_->breaks.size()) - 1, data_->density});
  }

 private:
  struct Copy {
    int space;
    std::shared_ptr<const void> breaks;
    std::shared_ptr<const void> cubics;
  };

  struct Data {
    std::vector<Real> breaks;
    std::vector<T> cubics;
    Real density = 0;
    std::mutex mutex;
    std::vector<Copy> copies;
  };

  /// Also rounds the abscissae to the table's precision.
  static void check(std::vector<double>& x, const std::vector<Vec<T, Columns>>& rows) {
    for (std::size_t i = 0; i < x.size(); ++i) {
      x[i] = static_cast<Real>(x[i]);
      if (!std::isfinite(x[i]) || detail::nan_unless_finite(rows[i]) != 0)
        detail::throw_invalid_argument("row ", i, " of a table is not finite in its number type");
      if (i > 0 && (x[i] == x[i - 1] || (x[i] > x[i - 1]) != (x[1] > x[0]))) {
        detail::throw_invalid_argument("row ", i, " of a table has the abscissa ", x[i], ", after ", x[i - 1],
                                       "; they must be strictly monotonic in its number type");
      }
    }
  }

  template <class To, class From>
  static To convert(const From& from) {
    To to;
    for (int k = 0; k <= detail::derivatives_of<To>; ++k)
      detail::dual_part(to, k) = static_cast<detail::RealOf<To>>(detail::dual_part(from, k));
    return to;
  }

  void fit(const std::vector<double>& x, const std::vector<Vec<T, Columns>>& rows,
           Interpolation interpolation) {
    const std::size_t margin = interpolation == Interpolation::bspline ? 1 : 0;
    const std::size_t intervals = x.size() - 1 - 2 * margin;
    for (std::size_t i = 0; i <= intervals; ++i) data_->breaks.push_back(static_cast<Real>(x[i + margin]));
    data_->cubics.resize(intervals * 4 * Columns);
    std::vector<Wide> y(x.size());
    for (int c = 0; c < Columns; ++c) {
      for (std::size_t i = 0; i < x.size(); ++i) y[i] = convert<Wide>(rows[i][c]);
      const auto slopes =
          interpolation == Interpolation::cubic ? detail::not_a_knot_slopes(x, y) : std::vector<Wide>{};
      for (std::size_t i = 0; i < intervals; ++i) {
        const double h = x[i + 1] - x[i];
        const auto cubic = interpolation == Interpolation::linear
                               ? detail::Cubic<Wide>{y[i], (y[i + 1] - y[i]) / h, 0, 0}
                           : interpolation == Interpolation::cubic
                               ? detail::hermite_cubic(h, y[i], y[i + 1], slopes[i], slopes[i + 1])
                               : detail::b_spline_cubic(x, y, i + 1);
        for (int m = 0; m < 4; ++m) {
          const T coefficient = data_->cubics[(i * 4 + m) * Columns + c] = convert<T>(cubic[m]);
          const Real kept = abs(detail::value_of(coefficient));
          // A coefficient that underflows matters only if its term does.
          const double term = abs(detail::value_of(cubic[m])) * std::pow(h, m);
          const bool lost = kept < detail::tiny<Real> && term > detail::tiny<Real> / detail::epsilon<Real> &&
                            term > detail::epsilon<Real> * abs(detail::value_of(cubic[0]));
          if (lost || detail::nan_unless_finite(coefficient) != 0) {
            detail::throw_invalid_argument("a table's spline does not fit its number type near x = ", x[i],
                                           "; rescale the abscissa, or use double");
          }
        }
      }
    }
    const auto& breaks = data_->breaks;
    const double density = static_cast<double>(intervals) / (static_cast<double>(breaks.back()) - breaks[0]);
    bool even = static_cast<double>(intervals) * detail::epsilon<Real> < 0.1 &&
                std::isfinite(static_cast<Real>(density));
    for (std::size_t i = 0; i <= intervals; ++i)
      even = even && std::abs((breaks[i] - breaks[0]) * density - static_cast<double>(i)) < 0.25;
    data_->density = even ? static_cast<Real>(density) : 0;
  }

  std::shared_ptr<Data> data_ = std::make_shared<Data>();
};

}  // namespace odefuse
