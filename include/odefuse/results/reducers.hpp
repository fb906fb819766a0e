// Summaries of many values that never store them.
#pragma once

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

/// Specialise this as true to have a GPU run the `Reducer` `R`, so that no slot is copied to the host. `R`
/// must then be trivially copyable, with `ODEFUSE_HD` on `add` and `merge`. It is true of `Moments` and
/// `Histogram`.
template <class R>
inline constexpr bool reduces_on_device = false;

/// A `Reducer` for the mean, variance, minimum and maximum of each of `M` components, in double precision.
/// Each is NaN until there are enough values.
template <int M>
class Moments {
 public:
  /// Takes in one value.
  template <class T>
  ODEFUSE_HD void add(const Vec<T, M>& value) {
    take_in(1, [&](int i) {
      const auto x = static_cast<double>(detail::value_of(value[i]));
      return Component{x, 0, x, x};
    });
  }

  /// Takes in the values of `other`, by the update of Chan, Golub and LeVeque, which stays accurate when the
  /// mean is far larger than the spread.
  ODEFUSE_HD void merge(const Moments& other) {
    if (other.count_ > 0) take_in(other.count_, [&](int i) { return other.components_[i]; });
  }

  /// The number of values.
  std::uint64_t count() const { return count_; }
  /// The arithmetic mean.
  Vec<double, M> mean() const { return scaled(&Component::mean, 1, 1); }
  /// The least value.
  Vec<double, M> min() const { return scaled(&Component::min, 1, 1); }
  /// The greatest value.
  Vec<double, M> max() const { return scaled(&Component::max, 1, 1); }
  /// The unbiased estimate of the variance.
  Vec<double, M> variance() const { return scaled(&Component::squares, static_cast<double>(count_) - 1, 2); }

 private:
  struct Component {
    double mean;
    double squares;  ///< the sum of the squared distances from the mean
    double min;
    double max;
  };

  /// `component(i)` is that of `count` further values.
  template <class Other>
  ODEFUSE_HD void take_in(std::uint64_t count, Other component) {
    const double share = static_cast<double>(count) / static_cast<double>(count_ + count);
    for (int i = 0; i < M; ++i) {
      const Component other = component(i);
      Component& own = components_[i];
      const double gap = other.mean - own.mean;
      own = count_ == 0
                ? other
                : Component{own.mean + gap * share,
                            own.squares + (other.squares + gap * gap * share * static_cast<double>(count_)),
                            detail::min(own.min, other.min), detail::max(own.max, other.max)};
    }
    count_ += count;
  }

  Vec<double, M> scaled(double Component::* which, double divisor, std::uint64_t least) const {
    Vec<double, M> values;
    for (int i = 0; i < M; ++i)
      values[i] = count_ < least ? detail::not_a_number<double> : components_[i].*which / divisor;
    return values;
  }

  std::uint64_t count_ = 0;
  Vec<Component, M> components_{};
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
  ODEFUSE_HD void add(const Vec<T, M>& value) {
#if !defined(__CUDA_ARCH__)
    if (component_ < 0 || component_ >= M)
      detail::throw_invalid_argument("a histogram of component ", component_, ", and a slot holds ", M);
#endif
    const auto x = static_cast<double>(detail::value_of(value[component_]));
    if (detail::isnan(x)) {
      ++nans_;
      return;
    }
    ++counts_[x < low_ ? 0 : x < high_ ? 1 + bin_of(x) : Bins + 1];
  }

  /// Adds the counts of `other`.
  /// @throws std::invalid_argument unless that has the same component and bounds
  ODEFUSE_HD void merge(const Histogram& other) {
#if !defined(__CUDA_ARCH__)
    if (component_ != other.component_ || low_ != other.low_ || high_ != other.high_)
      detail::throw_invalid_argument(
          "histograms can be merged only if they have the same component and bounds");
#endif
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
  std::uint64_t below() const { return counts_[0]; }
  /// The number of values that are `high` or more.
  std::uint64_t above() const { return counts_[Bins + 1]; }
  /// The number of values that are NaN, as a function of `save_values` may return.
  std::uint64_t nans() const { return nans_; }
  /// The lower edge of a bin, which belongs to it; `edge(Bins)` is `high`.
  ODEFUSE_HD double edge(int bin) const {
    if (bin == Bins) return high_;
    // A quotient comes last, so no compiler fuses the sum, and the host and a GPU have the same edges.
    const double span = high_ - low_;
    const bool overflows = span * bin == detail::infinity<double>;
    return low_ + (overflows ? span / (static_cast<double>(Bins) / bin) : span * bin / Bins);
  }

 private:
  /// For `low <= x < high`. The quotient is only a guess, as it is not rounded as the edges are.
  ODEFUSE_HD int bin_of(double x) const {
    int bin = detail::min(static_cast<int>((x - low_) / (high_ - low_) * Bins), Bins - 1);
    while (x < edge(bin)) --bin;
    while (x >= edge(bin + 1)) ++bin;
    return bin;
  }

  int component_;
  double low_;
  double high_;
  Vec<std::uint64_t, Bins + 2> counts_{};
  std::uint64_t nans_ = 0;
};

/// @cond
template <int M>
inline constexpr bool reduces_on_device<Moments<M>> = true;
template <int Bins>
inline constexpr bool reduces_on_device<Histogram<Bins>> = true;
/// @endcond

namespace detail {

/// Throws what `add` would, which it cannot on a device.
template <class Slot, int Bins>
void check_slot(Histogram<Bins> trial) {
  trial.add(Slot{});
}
template <class Slot, class R>
void check_slot(const R& /*reducer*/) {}

}  // namespace detail
}  // namespace odefuse
