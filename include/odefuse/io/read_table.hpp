// Reads a table from a text file.
#pragma once

#include <vector>

#include "odefuse/io/file.hpp"
#include "odefuse/io/table_text.hpp"
#include "odefuse/tables/table.hpp"

namespace odefuse {
namespace detail {

inline constexpr std::size_t max_table_file_bytes = std::size_t{1} << 31;

template <class T, int Count, Log Logs = Log::none>
Table<T, Count, Logs> parse_table(const std::string& name, std::string_view bytes,
                                  Interpolation interpolation, const Columns& columns = {}) {
  const ColumnChoice& choice = ColumnsAccess::choice(columns);
  if (choice.size() != 0 && choice.size() != Count + 1) {
    throw_invalid_argument(name, ": Columns lists ", choice.size(), ", and the table needs ", Count + 1,
                           ": the abscissa and ", Count, " more");
  }
  const auto reading = TableText<RealOf<T>>::read(std::string(bytes), Count + 1, choice);
  if (!reading.fault.empty()) throw_invalid_argument(name, reading.fault);
  std::vector<double> x;
  std::vector<Vec<T, Count>> rows;
  for (auto cell = reading.cells.begin(); cell != reading.cells.end();) {
    x.push_back(*cell++);
    for (T& entry : rows.emplace_back()) entry = *cell++;
  }
  try {
    return {x, rows, interpolation};
  } catch (const std::invalid_argument& error) {
    throw_invalid_argument(name, ": ",
                           std::string_view(error.what()).substr(std::string_view("odefuse: ").size()));
  }
}

}  // namespace detail

/// Reads a `Table` from a text file whose rows are an abscissa and `Count` entries. `path` is a string or a
/// `std::filesystem::path`.
/// @throws std::invalid_argument with the file, the line and the cause, if the file is missing, damaged or
/// ambiguous
template <class T, int Count, Log Logs = Log::none, detail::FilePath P>
Table<T, Count, Logs> read_table(const P& path, Interpolation interpolation, const Columns& columns = {}) {
  const std::string name = detail::path_string(path);
  return detail::parse_table<T, Count, Logs>(name, detail::read_file(name, detail::max_table_file_bytes),
                                             interpolation, columns);
}

}  // namespace odefuse
