// Reads a table from a text file.
#pragma once

#include <vector>

#include "odefuse/io/file.hpp"
#include "odefuse/io/table_text.hpp"
#include "odefuse/tables/table.hpp"

namespace odefuse {
namespace detail {

inline constexpr std::size_t max_table_file_bytes = std::size_t{1} << 31;

template <class T, int Columns>
Table<T, Columns> parse_table(const std::string& name, std::string_view bytes, Interpolation interpolation) {
  const auto reading = TableText<RealOf<T>>::read(bytes, Columns + 1);
  if (!reading.fault.empty()) throw_invalid_argument(name, reading.fault);
  std::vector<double> x;
  std::vector<Vec<T, Columns>> rows;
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

/// Reads rows of an abscissa and `Columns` entries. Throws `std::invalid_argument` with the file, the line
/// and the cause if the file is damaged or ambiguous.
template <class T, int Columns, detail::FilePath P>
Table<T, Columns> read_table(const P& path, Interpolation interpolation) {
  const std::string name = detail::path_string(path);
  return detail::parse_table<T, Columns>(name, detail::read_file(name, detail::max_table_file_bytes),
                                         interpolation);
}

}  // namespace odefuse
