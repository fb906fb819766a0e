// A table of functions of two variables.
#pragma once

#include <vector>

#include "odefuse/tables/entry_gradient.hpp"

namespace odefuse {

/// `Columns` functions of two variables on a rectangular grid, interpolated along each axis in turn.
/// Otherwise it is like a `Table`.
template <detail::TableEntry T, int Columns, Log Logs = Log::none>
class Table2d {
  static_assert(Columns > 0, "odefuse: a table has at least one column beside its abscissae");

 public:
  /// The axes are as for a `Table`. `rows[i * size(y) + j]` holds the columns at `x[i]`, `y[j]`.
  /// @throws std::invalid_argument as a `Table` does, and for `Interpolation::monotone`
  template <detail::NumbersFor<T> First = std::vector<double>,
            detail::NumbersFor<T> Second = std::vector<double>, class Rows = std::vector<Vec<T, Columns>>>
  Table2d(const First& x, const Second& y, const Rows& rows, Interpolation interpolation) {
    using namespace detail;
    if (interpolation == Interpolation::monotone)
      throw_invalid_argument("a Table2d cannot be monotone; Interpolation::linear stays between its entries");
    const auto count = static_cast<std::size_t>(std::size(rows));
    require_table_room<T>(count, Columns, cubic_terms * cubic_terms);
    const auto grid_x = copy_abscissae<T>(x);
    const auto grid_y = copy_abscissae<T>(y);
    const std::size_t width = grid_y.size();
    if (grid_x.size() * width != count) {
      throw_invalid_argument("a table has ", grid_x.size(), " by ", width, " abscissae and ", count,
                             " rows; it needs a row for each pair");
    }
    const auto entries = copy_rows<T, Columns>(rows, has_log<Logs, Log::values>);
    const Axis along_x(grid_x, interpolation, has_log<Logs, Log::x>, "x value",
                       [&](std::size_t i, std::size_t k) {
                         return std::equal(entries.data() + i * width, entries.data() + (i + 1) * width,
                                           entries.data() + k * width);
                       });
    const Axis along_y(
        grid_y, interpolation, has_log<Logs, Log::y>, "y value", [&](std::size_t j, std::size_t k) {
          return std::ranges::all_of(
              along_x.order, [&](std::size_t i) { return entries[i * width + j] == entries[i * width + k]; });
        });
    const auto entry = [&](std::size_t i, std::size_t j, int c) { return entries[i * width + j][c]; };
    strips_ = fit_strips(along_x, along_y, grid_x.size(), entry, roughness(along_x, along_y, entry));
    Curves axis = along_y.curves(2, [&](int column) {
      std::vector<Cubic<Wide<T>>> cubics(along_y.pieces());
      for (int j = 0; j < along_y.pieces(); ++j) cubics[j] = {column == 0 ? j : 0, column, 0, 0};
      return cubics;
    });
    axis.roughness =
        roughness(along_y, along_x, [&](std::size_t j, std::size_t i, int c) { return entry(i, j, c); });
    BlockWriter<RealOf<T>> writer(1);
    writer.add(axis);
    axis_ = {std::move(writer.bytes), 1, cubic_terms};
    if constexpr (Arithmetic<T>)
      source_ = std::make_shared<const Source>(Source{along_x, along_y, width, entries});
  }

  /// As `Table::view`.
  template <detail::OfKind<detail::Kind::Backend> Backend>
  Table2dView<T, Columns, Logs> view(const Backend& backend) const {
    return detail::ViewAccess::make<Table2dView<T, Columns, Logs>>(strips_.handle(backend),
                                                                   axis_.handle(backend));
  }

 private:
  friend struct detail::EntryAccess;
  using Entry = T;
  using Axis = detail::Axis<T>;

  struct Source {
    Axis along_x;
    Axis along_y;
    std::size_t width;
    std::vector<Vec<detail::Wide<T>, Columns>> entries;
  };

  const detail::SharedBlock& differentiable_block() const
    requires detail::Arithmetic<T>
  {
    return strips_;
  }

  /// The transpose of `fit_strips`, which is linear in the entries.
  auto by_entries(const std::vector<double>& by_numbers) const {
    using namespace detail;
    const Source& source = *source_;
    const std::size_t strips = source.along_y.pieces();
    const auto zero = [](std::size_t /*i*/) { return 0.0; };
    std::vector<Vec<double, Columns>> rows(source.entries.size());
    std::vector<Cubic<double>> in_y(rows.size() / source.width * strips);
    for (int c = 0; c < Columns; ++c) {
      for (std::size_t j = 0; j < strips; ++j) {
        const CoefficientGradient<T> strip(strips_, j, cubic_terms * Columns, by_numbers);
        for (int m = 0; m < cubic_terms; ++m) {
          source.along_x.transpose_fit(zero, strip.column(cubic_terms * c + m),
                                       [&](std::size_t i, double value) { in_y[i * strips + j][m] = value; });
        }
      }
      for (const std::size_t i : source.along_x.order) {
        source.along_y.transpose_fit(
            zero, [&](int j, int m) { return in_y[i * strips + j][m]; },
            [&](std::size_t j, double value) { rows[i * source.width + j][c] = value; });
      }
    }
    if (has_log<Logs, Log::values>) undo_logarithms(rows, source.entries);
    return rows;
  }

  detail::SharedBlock twin(detail::TwinEntries& twins) const {
    const Source& source = *source_;
    const auto rows = twins.for_rows<T>(source.entries, source.width, detail::has_log<Logs, Log::values>);
    return fit_strips(source.along_x, source.along_y, rows.size() / source.width,
                      [&](std::size_t i, std::size_t j, int c) { return rows[i * source.width + j][c]; }, {});
  }

  /// The worst of all the lines of the grid that run along `axis`.
  static std::vector<std::uint8_t> roughness(const Axis& axis, const Axis& other, auto entry) {
    std::vector<std::uint8_t> worst(axis.intervals() + 1);
    for (const std::size_t line : other.order) {
      const auto levels =
          detail::find_roughness(axis.fit(Columns, [&](std::size_t i, int c) { return entry(i, line, c); }),
                                 detail::has_log<Logs, Log::values>);
      for (std::size_t i = 0; i < worst.size(); ++i) worst[i] = std::max(worst[i], levels[i]);
    }
    return worst;
  }

  static detail::SharedBlock fit_strips(const Axis& along_x, const Axis& along_y, std::size_t height,
                                        auto entry, const std::vector<std::uint8_t>& levels) {
    using namespace detail;
    std::vector<std::vector<Cubic<Wide<T>>>> in_y(height * Columns);
    for (const std::size_t i : along_x.order) {
      for (int c = 0; c < Columns; ++c)
        in_y[i * Columns + c] = along_y.cubics([&](std::size_t j) { return entry(i, j, c); });
    }
    BlockWriter<RealOf<T>> writer(along_y.pieces());
    for (int j = 0; j < along_y.pieces(); ++j) {
      Curves strip = along_x.fit(cubic_terms * Columns, [&](std::size_t i, int k) {
        return in_y[i * Columns + k / cubic_terms][j][k % cubic_terms];
      });
      strip.roughness = levels;
      writer.add(strip);
    }
    return SharedBlock(std::move(writer.bytes), along_y.pieces(), cubic_terms);
  }

  detail::SharedBlock strips_;
  detail::SharedBlock axis_;
  std::shared_ptr<const Source> source_;
};

}  // namespace odefuse
