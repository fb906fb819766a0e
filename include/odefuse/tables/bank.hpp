// Tables of different lengths and grids, from which each trajectory picks its own.
#pragma once

#include <vector>

#include "odefuse/results/result.hpp"
#include "odefuse/tables/path_curves.hpp"
#include "odefuse/tables/table.hpp"

namespace odefuse {

/// Tables with grids of their own, the members, from which each trajectory picks one. It holds copies of
/// them, so it may outlive them. Copies of it share their data.
template <class T, int Columns, Log Logs = Log::none>
class TableBank {
  using Writer = detail::BlockWriter<detail::RealOf<T>>;

 public:
  /// Member `i` is `tables[i]`.
  /// @throws std::invalid_argument if there is none, or the copies do not fit in memory
  explicit TableBank(const std::vector<Table<T, Columns, Logs>>& tables) {
    std::size_t bytes = 0;
    for (const auto& table : tables) bytes += table.block_.bytes().size();
    detail::require_memory(bytes, "the bank", "thin out its tables");
    Writer writer(tables.size());
    writer.bytes.reserve(writer.bytes.size() + bytes);
    for (const auto& table : tables) writer.add(table.block_.bytes());
    auto sources = std::make_shared<Sources>();
    for (const auto& table : tables) sources->push_back(table.source_);
    sources_ = std::move(sources);
    block_ = {std::move(writer.bytes), tables.size(), detail::cubic_terms};
  }

  /// Member `i` is the path of trajectory `i`, and its columns are the states. It is NaN outside the part of
  /// the span that was solved.
  /// @throws std::invalid_argument unless the solve had `save_dense`
  template <int M>
    requires(Logs == Log::none)
  explicit TableBank(const Result<T, Columns, M>& result) {
    take_paths(result.size(), [&](std::size_t i) { return result.path(i); });
  }

  /// The same with one member.
  template <int M>
    requires(Logs == Log::none)
  explicit TableBank(const Solution<T, Columns, M>& solution) {
    take_paths(1, [&](std::size_t /*i*/) { return solution.path(); });
  }

  /// The number of members.
  std::size_t size() const { return block_.members(); }

  /// As `Table::view`.
  template <detail::OfKind<detail::Kind::Backend> Backend>
  TableBankView<T, Columns, Logs> view(const Backend& backend) const {
    return detail::ViewAccess::make<TableBankView<T, Columns, Logs>>(block_.handle(backend));
  }

 private:
  friend struct detail::EntryAccess;
  using Entry = T;
  using Sources = std::vector<std::shared_ptr<const detail::TableSource<T, Columns>>>;

  const detail::SharedBlock& differentiable_block() const
    requires detail::Arithmetic<T>
  {
    if (!sources_)
      detail::throw_invalid_argument("a bank of paths has no entries to differentiate by; make it of tables");
    return block_;
  }

  auto by_entries(const std::vector<double>& by_numbers) const {
    std::vector<std::vector<Vec<double, Columns>>> members(size());
    for (std::size_t j = 0; j < size(); ++j)
      members[j] =
          (*sources_)[j]->by_entries({block_, j, Columns, by_numbers}, detail::has_log<Logs, Log::values>);
    return members;
  }

  detail::SharedBlock twin(detail::TwinEntries& twins) const {
    Writer writer(size());
    for (const auto& source : *sources_) writer.add(source->twin(twins, detail::has_log<Logs, Log::values>));
    return {std::move(writer.bytes), size(), detail::cubic_terms};
  }

  template <class PathOf>
  void take_paths(std::size_t count, PathOf path) {
    using Made = detail::PathCurves<T, Columns>;
    Writer writer(count);
    const int terms = Made(path(0)).terms();
    std::size_t points = 0;
    for (std::size_t i = 0; i < count; ++i) points += path(i).size();
    detail::require_table_room<T>(points, Columns, terms);
    for (std::size_t i = 0; i < count; ++i) writer.add(Made(path(i)).curves());
    block_ = {std::move(writer.bytes), count, terms};
  }

  detail::SharedBlock block_;
  std::shared_ptr<const Sources> sources_;
};

/// @private
template <class T, int N, int M>
TableBank(const Result<T, N, M>&) -> TableBank<T, N>;
/// @private
template <class T, int N, int M>
TableBank(const Solution<T, N, M>&) -> TableBank<T, N>;

}  // namespace odefuse
