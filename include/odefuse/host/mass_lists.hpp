// Finds the rank of a full mass matrix, and the lists of a `FullMass`, by Gaussian elimination.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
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
      : rows(size),
        size_(size),
        a_(std::move(matrix)),
        errors_(a_.size()),
        q_(a_.size()),
        scales_(size),
        bands_(size, {size, 0}) {
    for (int r = 0; r < size; ++r) {
      rows[r] = {static_cast<T>(at(r, r)), 0, no_pivot};
      q_[r * size + r] = 1;
      for (int c = 0; c < size; ++c) {
        errors_[r * size + c] = rounding * std::abs(at(r, c));
        scales_[r] = std::max(scales_[r], std::abs(at(r, c)));
        if (at(r, c) == 0) continue;
        terms.push_back({r, c, static_cast<T>(at(r, c))});
        bands_[r] = {std::min(bands_[r].first, c), c};
      }
    }
    entries_end = static_cast<int>(terms.size());
    std::vector<int> pivot_rows;
    std::vector<int> free_columns;
    for (int c = 0; c < size; ++c) {
      clear_rounding(c, pivot_rows);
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
  static constexpr double zero_below = 4;           ///< times the bound on an entry's rounding error
  static constexpr double least_pivot_share = 0.1;  ///< at which the diagonal, which keeps a band, is chosen

  /// The columns outside of which a row has always been zero.
  struct Band {
    int first;
    int last;
  };

  double& at(int row, int column) { return a_[row * size_ + column]; }

  /// A candidate for pivot `c` is q^T M x, where q is its row of the eliminations, and x the vector with
  /// x[c] = 1 that the pivot rows take to zero. To first order, its error is below |q|^T E |x|.
  void clear_rounding(int c, const std::vector<int>& pivot_rows) {
    std::vector<double> x(size_);
    x[c] = 1;
    for (auto r = pivot_rows.rbegin(); r != pivot_rows.rend(); ++r) {
      const int own = rows[*r].column;
      for (int k = own + 1; k <= std::min(c, bands_[*r].last); ++k) x[own] -= at(*r, k) * x[k];
      x[own] /= at(*r, own);
    }
    std::vector<double> errors(size_);
    for (int r = 0; r < size_; ++r) {
      for (int k = bands_[r].first; k <= std::min(c, bands_[r].last); ++k)
        errors[r] += errors_[r * size_ + k] * std::abs(x[k]);
    }
    for (int r = 0; r < size_; ++r) {
      if (rows[r].column != no_pivot || at(r, c) == 0) continue;
      double bound = 0;
      for (int k = 0; k < size_; ++k) bound += std::abs(q_[r * size_ + k]) * errors[k];
      if (std::abs(at(r, c)) <= zero_below * bound)
        errors_[r * size_ + c] += std::abs(std::exchange(at(r, c), 0));
    }
  }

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
    for (int r = 0; r < size_; ++r) {
      if (rows[r].column != no_pivot || at(r, c) == 0) continue;
      const double multiplier = at(r, c) / at(pivot, c);
      terms.push_back({r, pivot, static_cast<T>(multiplier)});
      bands_[r].last = std::max(bands_[r].last, bands_[pivot].last);
      for (int k = c; k <= bands_[pivot].last; ++k) {
        at(r, k) -= multiplier * at(pivot, k);
        errors_[r * size_ + k] += epsilon<double> * std::abs(multiplier * at(pivot, k));
      }
      for (int k = 0; k < size_; ++k) q_[r * size_ + k] -= multiplier * q_[pivot * size_ + k];
    }
  }

  void list_reductions(int row) {
    for (int c = 0; c < size_; ++c) {
      if (const double q = q_[row * size_ + c]; c != row && q != 0)
        terms.push_back({row, c, static_cast<T>(-q)});
    }
  }

  int size_;
  std::vector<double> a_;
  std::vector<double> errors_;  ///< E: bounds on the rounding of M, plus the backward error
  std::vector<double> q_;       ///< the product of the eliminations so far
  std::vector<double> scales_;  ///< the largest entry of each row of M
  std::vector<Band> bands_;
};

}  // namespace odefuse::detail
