// The reference values in data/, the error measures that go with them, and the usual Boltzmann workload.
#pragma once

#include <algorithm>
#include <cmath>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace problems {

inline std::string data_file(const std::string& name) {
  return std::string(ODEFUSE_PROBLEM_DATA) + "/" + name + ".csv";
}

using Rows = std::vector<std::vector<double>>;

inline Rows read_rows(const std::string& name) {
  std::ifstream file(data_file(name));
  std::string line;
  if (!std::getline(file, line)) throw std::runtime_error("cannot read " + data_file(name));
  Rows rows;
  while (std::getline(file, line)) {
    std::istringstream cells(line);
    rows.emplace_back();
    for (std::string cell; std::getline(cells, cell, ',');) rows.back().push_back(std::stod(cell));
  }
  return rows;
}

/// The larger of two errors, where NaN is the largest of all.
inline double worse(double a, double b) { return std::isnan(a) || a > b ? a : b; }

/// The error of the end states `value(row, component)` of a small problem, whose rows are s, p and the state.
template <class Value>
double end_state_error(const Rows& reference, Value value) {
  double error = 0;
  for (std::size_t row = 0; row < reference.size(); ++row) {
    for (std::size_t i = 2; i < reference[row].size(); ++i) {
      error = worse(error, std::abs(value(row, static_cast<int>(i - 2)) - reference[row][i]) /
                               (std::abs(reference[row][i]) + 1e-4));
    }
  }
  return error;
}

namespace boltzmann {

struct Reference {
  Rows rows = read_rows("boltzmann_reference");
  std::vector<double> times = {-10, -8, -7, -6, -3, 0};

  std::vector<double> wavenumbers() const {
    std::vector<double> k;
    for (std::size_t row = 0; row < rows.size(); row += times.size()) k.push_back(rows[row][0]);
    return k;
  }

  /// The error E of `value(wavenumber, time, state)`.
  template <class Value>
  double error(Value value) const {
    constexpr int listed[] = {1, 2, 3, 4, 5, 6, 7, 18, 29};
    double worst = 0;
    for (std::size_t i = 0; i < rows.size() / times.size(); ++i) {
      for (int c = 0; c < 9; ++c) {
        double gap = 0;
        double size = 0;
        for (std::size_t j = 0; j < times.size(); ++j) {
          const double expected = rows[i * times.size() + j][c + 2];
          gap = worse(gap, std::abs(value(i, j, listed[c]) - expected));
          size = std::max(size, std::abs(expected));
        }
        worst = worse(worst, gap / (size + 1e-3));
      }
    }
    return worst;
  }
};

inline std::vector<double> wavenumbers(int count = 300) {
  std::vector<double> k(count);
  for (int j = 0; j < count; ++j) k[j] = 1e-4 * std::pow(4000.0, j / (count - 1.0));
  return k;
}

inline std::vector<double> save_times(int count = 500) {
  std::vector<double> x(count);
  for (int j = 0; j < count; ++j) x[j] = -12 + 12.0 * j / (count - 1);
  return x;
}

}  // namespace boltzmann
}  // namespace problems
