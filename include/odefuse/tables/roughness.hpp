// For each row of a table, the rtol below which a step must not cross it. The tests are this project's own,
// and docs/numerics.md gives their reasons.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "odefuse/system/row_watch.hpp"
#include "odefuse/tables/curves.hpp"

namespace odefuse::detail {

struct RoughnessTuning {
  // Sizes are relative to the largest entry nearby.
  static constexpr int neighbourhoods = 32;       ///< in a table
  static constexpr int least_neighbourhood = 16;  ///< rows
  static constexpr double least_scale = 1e-9;     ///< of the largest entry of all

  /// Landing on every row costs less than resolving kinks of the size d, once d^1.5 is this many rtols.
  static constexpr double kinks_break_even = 100;
  /// One kink matters once d times its interval, as a fraction of the table, is this many rtols.
  static constexpr double kink_matters = 20;
  static constexpr double fading_ratio = 0.6;  ///< of a kink to its neighbour, in the ringing of a spline

  static constexpr double feature_matters = 100;  ///< rtols
  static constexpr double feature_contrast = 4;   ///< to the quieter side
  static constexpr int feature_reach = 3;         ///< strides; as many again make a side

  // A rest is a stretch over which a column is constant.
  static constexpr double rest_within = 1e-12;     ///< of the largest entry
  static constexpr double least_rest = 1.0 / 256;  ///< of the table
  static constexpr int rows_in_a_gap = 16;         ///< an interval as wide as this many next to it is a gap
};

/// Raises `critical`, the rtol of each row, to what one series needs.
class RoughnessTests {
  using Tuning = RoughnessTuning;

 public:
  /// A `logarithmic` series is relative already.
  RoughnessTests(const Curves& curves, int series, bool logarithmic, std::vector<double>& critical)
      : curves_(curves),
        series_(series),
        logarithmic_(logarithmic),
        n_(curves.intervals()),
        critical_(critical) {
    for (int i = 0; i <= n_; ++i) largest_ = std::max(largest_, size(i));
    if (largest_ == 0) return;
    find_kinks();
    for (int stride = 1; 4 * stride <= n_; stride *= 2) find_features(stride);
    find_ends_of_rests();
  }

 private:
  double value(int row) const { return curves_.polynomial(row, series_)[0]; }
  double size(int row) const { return logarithmic_ ? 1 : std::abs(value(row)); }
  double share(int interval) const {
    return curves_.width(interval) / 2 / (curves_.breaks.back() / 2 - curves_.breaks.front() / 2);
  }
  void raise(int row, double rtol) { critical_[row] = std::max(critical_[row], rtol); }

  /// The difference of the two pieces' Taylor series at a row, to third order, over the wider interval. Each
  /// further order of smoothness leaves a quarter of the error.
  double kink_at(int row) const {
    const auto left = curves_.polynomial(row - 1, series_);
    const auto right = curves_.polynomial(row, series_);
    const double wider = std::max(curves_.width(row - 1), curves_.width(row));
    double kink = 0;
    double left_factor = 1;
    double right_factor = 1;
    for (int order = 0; order < cubic_terms; ++order) {
      double taylor = 0;
      double binomial = 1;
      for (int m = order; m < curves_.terms; ++m) {
        taylor += binomial * left[m];
        binomial *= (m + 1.0) / (m + 1 - order);
      }
      kink += std::abs(right[order] * right_factor - taylor * left_factor);
      const double weight = order == 0 ? 1 : 0.25;
      left_factor *= weight * (wider / curves_.width(row - 1));
      right_factor *= weight * (wider / curves_.width(row));
    }
    return kink;
  }

  void find_kinks() {
    const int block = std::max(Tuning::least_neighbourhood, n_ / Tuning::neighbourhoods);
    std::vector<double> sizes(n_ / block + 3, Tuning::least_scale * largest_);
    for (int i = 0; i <= n_; ++i) sizes[i / block + 1] = std::max(sizes[i / block + 1], size(i));
    kinks_.resize(n_ + 1);
    std::vector<double> own(n_ + 1);
    for (int i = 1; i < n_; ++i) {
      kinks_[i] = kink_at(i);
      const double d = kinks_[i] / std::max({sizes[i / block], sizes[i / block + 1], sizes[i / block + 2]});
      own[i] = std::max(d * std::sqrt(d) / Tuning::kinks_break_even,
                        d * std::max(share(i - 1), share(i)) / Tuning::kink_matters);
    }
    for (int i = 1; i < n_; ++i) raise_with_ringing(i, own[i]);
  }

  void raise_with_ringing(int row, double rtol) {
    raise(row, rtol);
    for (const int step : {-1, 1}) {
      for (int i = row + step; i > 0 && i < n_ && kinks_[i] < Tuning::fading_ratio * kinks_[i - step];
           i += step)
        raise(i, rtol * (kinks_[i] / kinks_[row]));
    }
  }

  /// The distance of a row from the cubic through those one and two strides away.
  double detail_at(int row, int stride) const {
    const int others[] = {row - 2 * stride, row - stride, row + stride, row + 2 * stride};
    const std::vector<double>& x = curves_.breaks;
    double sum = 0;
    for (const int j : others) {
      double term = value(j) - value(row);
      for (const int k : others) term *= k == j ? 1 : (x[row] - x[k]) / (x[j] - x[k]);
      sum += term;
    }
    return std::abs(sum);
  }

  /// Finds peaks about a stride wide beside a smooth region, which a long step could jump over.
  void find_features(int stride) {
    std::vector<double> details;
    for (int row = 2 * stride; row + 2 * stride <= n_; row += stride)
      details.push_back(detail_at(row, stride));
    const auto count = static_cast<int>(details.size());
    const auto most = [&](int from, int to) {
      return to < 0 || from >= count ? infinity<double>
                                     : *std::max_element(details.begin() + std::max(from, 0),
                                                         details.begin() + std::min(to + 1, count));
    };
    constexpr int reach = Tuning::feature_reach;
    for (int k = 0; k < count; ++k) {
      const double quiet = std::min(most(k - 2 * reach, k - reach - 1), most(k + reach + 1, k + 2 * reach));
      if (!(details[k] > Tuning::feature_contrast * quiet) || details[k] < most(k - reach, k + reach))
        continue;
      const int row = (k + 2) * stride;
      double scale = Tuning::least_scale * largest_;
      for (int j = -2; j <= 2; ++j) scale = std::max(scale, size(row + j * stride));
      const auto sharpest =
          std::max_element(kinks_.begin() + row - stride, kinks_.begin() + row + stride + 1);
      raise_with_ringing(static_cast<int>(sharpest - kinks_.begin()),
                         details[k] / scale / Tuning::feature_matters);
    }
  }

  void find_ends_of_rests() {
    const auto rests = [&](int interval) {
      const auto polynomial = curves_.polynomial(interval, series_);
      return std::all_of(polynomial.begin() + 1, polynomial.end(),
                         [&](double c) { return std::abs(c) <= Tuning::rest_within * largest_; });
    };
    int moving = 0;  // from this row on
    const auto mark_motion = [&](int end) {
      double change = 0;
      double scale = Tuning::least_scale * largest_;
      for (int i = moving; i <= end; ++i) {
        change = std::max(change, std::abs(value(i) - value(moving)));
        scale = std::max(scale, size(i));
      }
      for (const int row : {moving, end}) raise(row, change / scale / Tuning::feature_matters);
    };
    for (int first = 0, end = 0; first < n_; first = ++end) {
      double length = 0;
      while (end < n_ && rests(end)) length += share(end++);
      if (length < Tuning::least_rest && (end == first || size(first) != 0)) continue;
      mark_motion(first);
      moving = end;
    }
    mark_motion(n_);
  }

  const Curves& curves_;
  int series_;
  bool logarithmic_;
  int n_;
  std::vector<double>& critical_;
  double largest_ = 0;
  std::vector<double> kinks_;
};

/// A level for each row. The ends are rough, as the table is constant beyond them, and so is a row between a
/// gap and dense rows, which are there for a reason. With `logarithmic` the values are logarithms.
inline std::vector<std::uint8_t> find_roughness(const Curves& curves, bool logarithmic) {
  const int n = curves.intervals();
  std::vector<double> critical(n + 1);
  for (int series = 0; series < curves.series(); ++series)
    RoughnessTests(curves, series, logarithmic && series < curves.columns, critical);
  constexpr int dense = RoughnessTuning::rows_in_a_gap;
  const std::vector<double>& x = curves.breaks;
  std::vector<std::uint8_t> levels(n + 1, roughest_level);
  for (int i = 1; i < n; ++i) {
    const bool gap = (i + dense <= n && curves.width(i - 1) > x[i + dense] - x[i]) ||
                     (i >= dense && curves.width(i) > x[i] - x[i - dense]);
    if (!gap)
      levels[i] = static_cast<std::uint8_t>(roughness_level(static_cast<float>(std::min(critical[i], 1.0))));
  }
  return levels;
}

}  // namespace odefuse::detail
