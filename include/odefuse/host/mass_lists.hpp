// Finds the rank of a full mass matrix, and the lists of a `FullMass`, by Gaussian elimination.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "odefuse/system/mass_matrix.hpp"

namespace odefuse::detail {

template <class T>
class MassLists {
 public:
  std::vector<MassTerm<T>> terms;
  std::vector<MassRow<T>> rows;
  int entries_end = 0;
  int substitutions_end = 0;
  int algebraic_count = 0;
  T sign = 1;

  /// `matrix` has `size` rows, end to end, whose entries have the relative error `rounding`.
  ODEFUSE_DETAIL_COLD MassLists(std::vector<double> matrix, int size, double rounding)
      : rows(size), size_(size), a_(std::move(matrix)), bounds_(a_.size()), scales_(size) {
    for (int r = 0; r < size; ++r) {
      rows[r] = {static_cast<T>(at(r, r)), 0, no_pivot};
      for (int c = 0; c < size; ++c) {
        bounds_[r * size + c] = rounding * std::abs(at(r, c));
        scales_[r] = std::max(scales_[r], std::abs(at(r, c)));
        if (at(r, c) != 0) terms.push_back({r, c, static_cast<T>(at(r, c))});
      }
    }
    entries_end = static_cast<int>(terms.size());
    std::vector<int> pivot_rows;
    std::vector<int> free_columns;
    for (int c = 0; c < size; ++c) {
      const int r = choose_pivot(c);
      (r == no_pivot ? free_columns : pivot_rows).push_back(r == no_pivot ? c : r);
      if (r != no_pivot) eliminate(r, c);
    }
    algebraic_count = static_cast<int>(free_columns.size());
    for (auto k = pivot_rows.rbegin(); k != pivot_rows.rend(); ++k) {
      const int c = rows[*k].column;
      for (auto above = k + 1; above != pivot_rows.rend(); ++above) {
        if (at(*above, c) != 0) terms.push_back({*above, *k, static_cast<T>(at(*above, c) / at(*k, c))});
        if (*above > *k) sign = -sign;
      }
    }
    substitutions_end = static_cast<int>(terms.size());
    for (int r = 0; r < size; ++r) {
      if (rows[r].column != no_pivot) continue;
      rows[r].column = free_columns.back();
      free_columns.pop_back();
      list_reductions(r);
    }
  }

 private:
  static constexpr int no_pivot = -1;
  static constexpr double zero_below = 8;           ///< times the bound on an entry's rounding error
  static constexpr double least_pivot_share = 0.1;  ///< at which the diagonal, which keeps a band, is chosen

  double& at(int row, int column) { return a_[row * size_ + column]; }

  int choose_pivot(int c) {
    const auto share = [&](int r) {
      return rows[r].column == no_pivot && at(r, c) != 0 ? std::abs(at(r, c)) / scales_[r] : 0;
    };
    int best = c;
    for (int r = 0; r < size_; ++r) best = share(r) > share(best) ? r : best;
    return share(best) == 0 ? no_pivot : share(c) >= least_pivot_share * share(best) ? c : best;
  }

  void eliminate(int pivot, int c) {
    rows[pivot].column = c;
    rows[pivot].inverse_pivot = static_cast<T>(1 / at(pivot, c));
    if (at(pivot, c) < 0) sign = -sign;
    const auto relative = [&](int r, int k) { return bounds_[r * size_ + k] / std::abs(at(r, k)); };
    for (int r = 0; r < size_; ++r) {
      if (rows[r].column != no_pivot || at(r, c) == 0) continue;
      const double multiplier = at(r, c) / at(pivot, c);
      terms.push_back({r, pivot, static_cast<T>(multiplier)});
      eliminations_.push_back({r, pivot, multiplier});
      for (int k = c + 1; k < size_; ++k) {
        if (at(pivot, k) == 0) continue;
        const double term = multiplier * at(pivot, k);
        // The largest, as the sum would grow geometrically where the errors do not.
        double& bound = bounds_[r * size_ + k];
        bound = std::max(bound,
                         std::abs(term) * std::max({relative(r, c), relative(pivot, c), relative(pivot, k)}));
        at(r, k) -= term;
        if (std::abs(at(r, k)) <= zero_below * std::sqrt(size_) * bound) at(r, k) = 0;
      }
    }
  }

  /// The row of Q is that of the product of all eliminations.
  void list_reductions(int row) {
    std::vector<double> q(size_);
    q[row] = 1;
    for (auto op = eliminations_.rbegin(); op != eliminations_.rend(); ++op)
      q[op->column] -= op->value * q[op->row];
    for (int c = 0; c < size_; ++c) {
      if (c != row && q[c] != 0) terms.push_back({row, c, static_cast<T>(-q[c])});
    }
  }

  int size_;
  std::vector<double> a_;
  std::vector<double> bounds_;  ///< on the rounding error of each entry
  std::vector<double> scales_;  ///< the largest entry of each row of M
  std::vector<MassTerm<double>> eliminations_;
};

}  // namespace odefuse::detail
