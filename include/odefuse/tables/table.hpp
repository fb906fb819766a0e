// A table of functions of one variable, which right-hand sides read through views.
#pragma once

#include <vector>

#include "odefuse/tables/entry_gradient.hpp"

namespace odefuse {

template <class T, int Columns, Log Logs>
class TableBank;

/// `Columns` functions of one variable, interpolated between the rows of a common grid. A right-hand side
/// reads them through a `view`.
///
/// `T` is `float`, `double` or, for derivatives by the entries and the abscissae, a `Dual`. Copies share
/// their data, which never change.
template <class T, int Columns, Log Logs = Log::none>
class Table {
  static_assert(Columns > 0, "odefuse: a table has at least one column beside its abscissa");
  static_assert(!detail::has_log<Logs, Log::y>,
                "odefuse: Log::y is the second axis of a Table2d; for the entries write Log::values");

 public:
  /// `x` is strictly ascending or descending, but whole rows may be repeated at the ends. Each of `rows` is a
  /// `Vec` or array, or a number for one column.
  /// @throws std::invalid_argument with the row and the cause, if `x` and `rows` differ in length or are too
  /// short for the interpolation, or a number is out of order, not finite, or not positive under `Log`
  template <detail::NumbersFor<T> Abscissae = std::vector<double>, class Rows = std::vector<Vec<T, Columns>>>
  Table(const Abscissae& x, const Rows& rows, Interpolation interpolation) {
    using namespace detail;
    const auto count = static_cast<std::size_t>(std::size(rows));
    require_table_room<T>(count, Columns, cubic_terms);
    const auto grid = copy_abscissae<T>(x);
    if (grid.size() != count)
      throw_invalid_argument("a table has ", grid.size(), " abscissae and ", count,
                             " rows; they must be as many");
    auto entries = copy_rows<T, Columns>(rows, has_log<Logs, Log::values>);
    Axis<T> axis(grid, interpolation, has_log<Logs, Log::x>, "row",
                 [&](std::size_t i, std::size_t j) { return entries[i] == entries[j]; });
    Curves curves = axis.fit(Columns, [&](std::size_t i, int c) { return entries[i][c]; });
    curves.roughness = find_roughness(curves, has_log<Logs, Log::values>);
    BlockWriter<RealOf<T>> writer(1);
    writer.add(curves);
    block_ = {std::move(writer.bytes), 1, cubic_terms};
    if constexpr (Arithmetic<T>)
      source_ = std::make_shared<const Source>(Source{std::move(axis), std::move(entries)});
  }

  /// What a functor holds to read this on `backend`. It is valid while this object or a copy lives. For a
  /// GPU, the first call copies the data there. A solve on another backend throws `std::invalid_argument`.
  template <detail::OfKind<detail::Kind::Backend> Backend>
  TableView<T, Columns, Logs> view(const Backend& backend) const {
    return detail::ViewAccess::make<TableView<T, Columns, Logs>>(block_.handle(backend));
  }

 private:
  friend class TableBank<T, Columns, Logs>;
  friend struct detail::EntryAccess;
  using Entry = T;
  using Source = detail::TableSource<T, Columns>;

  const detail::SharedBlock& differentiable_block() const
    requires detail::Arithmetic<T>
  {
    return block_;
  }

  auto by_entries(const std::vector<double>& by_numbers) const {
    return source_->by_entries({block_, 0, Columns, by_numbers}, detail::has_log<Logs, Log::values>);
  }

  detail::SharedBlock twin(detail::TwinEntries& twins) const {
    detail::BlockWriter<T> writer(1);
    writer.add(source_->twin(twins, detail::has_log<Logs, Log::values>));
    return {std::move(writer.bytes), 1, detail::cubic_terms};
  }

  detail::SharedBlock block_;
  std::shared_ptr<const Source> source_;
};

}  // namespace odefuse
