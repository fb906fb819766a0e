// Writes results to NumPy and CSV files.
#pragma once

#include <bit>
#include <charconv>
#include <string>
#include <vector>

#include "odefuse/io/file.hpp"
#include "odefuse/options/trajectories.hpp"
#include "odefuse/results/result.hpp"

namespace odefuse {

/// Names for the columns of a CSV file. An empty list gives y0, y1, ... or p0, p1, ...
struct ColumnNames {
  std::vector<std::string> values = {};      ///< one for each number in a slot
  std::vector<std::string> parameters = {};  ///< one for each parameter
};

namespace detail {

template <class Solved, class Range>
auto matching_source(const Solved& result, const Range& trajectories) {
  const auto source = source_of(trajectories);
  if (source.count != result.size())
    throw_invalid_argument("the result has ", result.size(), " trajectories, and ", source.count,
                           " were given to write with it");
  if constexpr (decltype(source)::stored) {
    if (!on_host(locate(trajectories)))
      throw_invalid_argument("the trajectories are in device memory; copy them to the host to write them");
  }
  return source;
}

/// Format version 1.0, with one record for each trajectory.
template <class T>
std::string npy_header(std::size_t rows, std::size_t slots, int states, int saved, int parameters) {
  const char* order = std::endian::native == std::endian::little ? "<" : ">";
  const std::string parts = derivatives_of<T> > 0 ? concat(derivatives_of<T> + 1, ",") : "";
  const auto field = [&](const char* name, const std::string& shape) {
    return concat("('", name, "', '", order, "f", sizeof(RealOf<T>), "', (", shape, parts, ")), ");
  };
  std::string header =
      concat("{'descr': [", field("t0", ""), field("t1", ""), field("y0", concat(states, ",")),
             field("p", concat(parameters, ",")), field("t", concat(slots, ",")),
             field("y", concat(slots, ",", saved, ",")), field("t_end", ""),
             field("y_end", concat(states, ",")), "('accepted', '", order, "i8'), ('rejected', '", order,
             "i8'), ('status', '", order, "U16')], 'fortran_order': False, 'shape': (", rows, ",), }");
  header.append(63 - (header.size() + 10) % 64, ' ').push_back('\n');
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size() % 256) +
         static_cast<char>(header.size() / 256) + header;
}

/// A spreadsheet takes a cell that starts with a sign for a formula, and one that starts with a digit for a
/// number or a date. An apostrophe keeps it text.
inline std::string csv_name(const std::string& name) {
  std::string cell =
      !name.empty() && std::string_view("=+-@.\t\r 0123456789").find(name[0]) != std::string_view::npos ? "'"
                                                                                                        : "";
  for (const char c : name) cell.append(c == '"' ? 2 : 1, c);
  return cell.find_first_of(",;\"\t\r\n") == std::string::npos ? cell : '"' + cell + '"';
}

template <class T>
std::string csv_names(const std::vector<std::string>& given, const char* stem, std::size_t count) {
  if (!given.empty() && given.size() != count)
    throw_invalid_argument(given.size(), " names were given for the ", count, " columns of ", stem);
  std::string cells;
  for (std::size_t c = 0; c < count; ++c) {
    const std::string name = given.empty() ? concat(stem, c) : given[c];
    for (int k = 0; k <= derivatives_of<T>; ++k)
      cells += "," + csv_name(k == 0 ? name : concat(name, "_d", k - 1));
  }
  return cells;
}

/// The shortest digits that read back as the same number.
template <class T>
void append_cells(std::string& line, const T& x) {
  for (int k = 0; k <= derivatives_of<T>; ++k) {
    char digits[32] = ",nan";
    line.append(digits, isnan(dual_part(x, k))
                            ? digits + 4
                            : std::to_chars(digits + 1, digits + sizeof digits, dual_part(x, k)).ptr);
  }
}

}  // namespace detail

/// Writes one NumPy record for each trajectory, with the fields t0, t1, y0, p, t, y, t_end, y_end, accepted,
/// rejected and status.
/// @throws std::invalid_argument unless `trajectories` are on the host, and as many as the result has
/// @throws std::runtime_error if writing fails. An existing file is then left as it was.
template <detail::FilePath P, class T, int N, int M, Trajectories Range>
void write_npy(const P& path, const Result<T, N, M>& result, const Range& trajectories) {
  const auto source = detail::matching_source(result, trajectories);
  constexpr int parameters = detail::IvpShape<detail::IvpOf<Range>>::parameters;
  const auto values = result.values();
  detail::SafeWriter file(detail::path_string(path));
  const auto put = [&](const auto& x) { file.write(&x, sizeof x); };
  file.write(detail::npy_header<T>(result.size(), result.slots(), N, M, parameters));
  for (std::size_t i = 0; i < result.size(); ++i) {
    const Ivp<T, N, parameters> ivp = source(i, i);
    put(ivp.t0);
    put(ivp.t1);
    put(ivp.y0);
    file.write(ivp.p.data(), parameters * sizeof(T));
    for (std::size_t j = 0; j < result.slots(); ++j) put(result.t(i, j));
    file.write(values.data() + i * result.slots(), result.slots() * sizeof(Vec<T, M>));
    put(result.stats(i).t_end);
    put(result.y_end(i));
    put(result.stats(i).accepted);
    put(result.stats(i).rejected);
    char32_t status[16] = {};
    const std::string_view name = to_string(result.status(i));
    std::copy(name.begin(), name.end(), status);
    put(status);
  }
  file.commit();
}

/// Writes one line for each slot: the trajectory's index, its status, the time, the values and the
/// parameters. It throws as `write_npy` does, and for a list of `names` of the wrong length.
template <detail::FilePath P, class T, int N, int M, Trajectories Range>
void write_csv(const P& path, const Result<T, N, M>& result, const Range& trajectories,
               const ColumnNames& names = {}) {
  const auto source = detail::matching_source(result, trajectories);
  constexpr int parameters = detail::IvpShape<detail::IvpOf<Range>>::parameters;
  std::string line = "trajectory,status" + detail::csv_names<T>({"t"}, "t", 1) +
                     detail::csv_names<T>(names.values, "y", M) +
                     detail::csv_names<T>(names.parameters, "p", parameters) + "\n";
  detail::SafeWriter file(detail::path_string(path));
  file.write(line);
  for (std::size_t i = 0; i < result.size(); ++i) {
    const Ivp<T, N, parameters> ivp = source(i, i);
    for (std::size_t j = 0; j < result.slots(); ++j) {
      line = detail::concat(i, ",", to_string(result.status(i)));
      detail::append_cells(line, result.t(i, j));
      for (const T& value : result.y(i, j)) detail::append_cells(line, value);
      for (const T& value : ivp.p) detail::append_cells(line, value);
      file.write(line += '\n');
    }
  }
  file.commit();
}

}  // namespace odefuse
