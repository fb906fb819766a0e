// Summaries of many values that never store them.
#pragma once

#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>

#include "odefuse/core/math.hpp"
#include "odefuse/host/errors.hpp"

namespace odefuse {

/// What `ensemble_reduce` needs: `add(value)` takes in one slot, and `merge(other)` all that another reducer
/// has taken in.
template <class R, class Value>
concept Reducer = std::copyable<R> && requires(R reducer, const R& other, const Value& value) {
  reducer.add(value);
  reducer.merge(other);
};

/// A `Reducer` for the mean, variance, minimum and maximum of each of `M` components, in double precision.
/// Each is NaN until there are enough values.
template <int M>
class Moments {
 public:
  /// Takes in one value.
  template <class T>
  void add(const Vec<T, M>& value) {
    Moments one;
    one.count_ = 1;
    for (int i = 0; i < M; ++i)
      one.mean_[i] = one.min_[i] = one.max_[i] = static_cast<double>(detail::value_of(value[i]));
    merge(one);
  }

  /// Takes in the values of `other`, by the update of Chan, Golub and LeVeque, which stays accurate when the
  /// mean is far larger than the spread.
  void merge(const Moments& other) {
    if (count_ == 0 || other.count_ == 0) {
      if (count_ == 0) *this = other;
      return;
    }
    const double share = static_cast<double>(other.count_) / static_cast<double>(count_ + other.count_);
    for (int i = 0; i < M; ++i) {
      const double gap = other.mean_[i] - mean_[i];
      squares_[i] += other.squares_[i] + gap * gap * share * static_cast<double>(count_);
      mean_[i] += gap * share;
      min_[i] = detail::min(min_[i], other.min_[i]);
      max_[i] = detail::max(max_[i], other.max_[i]);
    }
    count_ += other.count_;
  }

  /// The number of values.
  std::uint64_t count() const { return count_; }
  /// The arithmetic mean.
  Vec<double, M> mean() const { return scaled(mean_, 1, 1); }
  /// The least value.
  Vec<double, M> min() const { return scaled(min_, 1, 1); }
  /// The greatest value.
  Vec<double, M> max() const { return scaled(max_, 1, 1); }
  /// The unbiased estimate of the variance.
  Vec<double, M> variance() const { return scaled(squares_, static_cast<double>(count_) - 1, 2); }

 private:
  Vec<double, M> scaled(Vec<double, M> values, double divisor, std::uint64_t least) const {
    for (double& value : values) value = count_ < least ? detail::not_a_number<double> : value / divisor;
    return values;
  }

  std::uint64_t count_ = 0;
  Vec<double, M> mean_{};
  Vec<double, M> squares_{};
  Vec<double, M> min_{};
  Vec<double, M> max_{};
};

/// A `Reducer` that counts one component of the slots in `Bins` equal bins.
template <int Bins>
  requires(Bins > 0)
class Histogram {
 public:
  /// The bins run from `low` up to, but without, `high`.
  /// @throws std::invalid_argument unless those are finite and `low < high`
  Histogram(int component, double low, double high) : component_(component), low_(low), high_(high) {
    if (!(low < high && std::isfinite(high - low)))
      detail::throw_invalid_argument("a histogram from ", low, " to ", high,
                                     " needs finite bounds, the lower first");
  }

  /// Takes in one value.
  /// @throws std::invalid_argument if it lacks the component
  template <class T, int M>
  void add(const Vec<T, M>& value) {
    if (component_ < 0 || component_ >= M)
      detail::throw_invalid_argument("a histogram of component ", component_, ", and a slot holds ", M);
    const auto x = static_cast<double>(detail::value_of(value[component_]));
    if (std::isnan(x)) {
      ++nans_;
      return;
    }
    ++counts_[x < low_    ? 0
              : x < high_ ? 1 + detail::min(static_cast<int>((x - low_) / (high_ - low_) * Bins), Bins - 1)
                          : Bins + 1];
  }

  /// Adds the counts of `other`.
  /// @throws std::invalid_argument unless that has the same component and bounds
  void merge(const Histogram& other) {
    if (component_ != other.component_ || low_ != other.low_ || high_ != other.high_)
      detail::throw_invalid_argument(
          "histograms can be merged only if they have the same component and bounds");
    nans_ += other.nans_;
    for (int bin = 0; bin < Bins + 2; ++bin) counts_[bin] += other.counts_[bin];
  }

  /// The number of values in a bin.
  /// @throws std::invalid_argument unless `0 <= bin < Bins`
  std::uint64_t count(int bin) const {
    if (bin < 0 || bin >= Bins)
      detail::throw_invalid_argument("there is no bin ", bin, " in a histogram of ", Bins);
    return counts_[bin + 1];
  }
  /// The number of values below `low`.
  std::uint64_t below() const { return counts_.front(); }
  /// The number of values that are `high` or more.
  std::uint64_t above() const { return counts_.back(); }
  /// The number of values that are NaN, as a function of `save_values` may return.
  std::uint64_t nans() const { return nans_; }
  /// The lower edge of a bin; `edge(Bins)` is `high`.
  double edge(int bin) const { return low_ + (high_ - low_) * bin / Bins; }

 private:
  int component_;
  double low_;
  double high_;
  std::array<std::uint64_t, Bins + 2> counts_{};
  std::uint64_t nans_ = 0;
};

}  // namespace odefuse
