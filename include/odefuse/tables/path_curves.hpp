// The interpolants of a dense path, as a member of a bank.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "odefuse/results/path.hpp"
#include "odefuse/state/time.hpp"
#include "odefuse/tables/fit.hpp"

namespace odefuse::detail {

template <class T, int N>
class PathCurves {
  using X = Wide<T>;
  using Real = RealOf<T>;

 public:
  explicit PathCurves(const Path<T, N>& path) : path_(path) {
    if (path.layout_.dense_terms == 0)
      throw_invalid_argument(
          "a bank needs the interpolants of paths; solve with save_dense() instead of save_steps()");
  }

  int terms() const {
    return static_cast<int>(round_up(std::max(path_.layout_.dense_terms + 2, cubic_terms), chunk_size<Real>));
  }

  /// They reach past the ends of the path by the rounding of those, and are NaN beyond.
  Curves curves() const {
    if (path_.size() == 0 || !all_finite(path_.t(0))) return between_nans(blank({0, 1}), false);
    std::vector<std::size_t> steps;  // the points at their ends
    std::vector<double> ends = {path_.t(0)};
    for (std::size_t point = 1; point < path_.size(); ++point) {
      if (path_.t(point) == path_.t(point - 1)) continue;
      steps.push_back(point);
      ends.push_back(path_.t(point));
    }
    if (ends.front() > ends.back()) {
      std::ranges::reverse(steps);
      std::ranges::reverse(ends);
    }
    const auto low = static_cast<Real>(ends.front());
    const auto high = static_cast<Real>(ends.back());
    if (steps.empty()) ends.push_back(high);
    ends.front() = beyond(low, -rounding_at(low, high));
    ends.back() = beyond(high, rounding_at(high, low));
    Curves made = blank(ends);
    std::vector<X> polynomial(terms(), X(0));
    for (int i = 0; i < made.intervals(); ++i) {
      for (int c = 0; c < N; ++c) {
        if (steps.empty()) {
          polynomial[0] = entry(0, PathRow::state + c);
        } else {
          expand(steps[i], c, ends[i], ends[i + 1], polynomial);
        }
        made.set<X>(i, c, polynomial);
        if (i + 1 < made.intervals()) continue;
        // Of the closing piece, the tests of roughness need only the value.
        const X end = std::accumulate(polynomial.rbegin(), polynomial.rend(), X(0));
        made.set<X>(i + 1, c, {&end, 1});
      }
    }
    return between_nans(made, true);
  }

 private:
  /// At least so far that 1 / distance is finite.
  static Real beyond(Real x, Real distance) {
    return x + std::copysign(std::max({std::abs(distance), epsilon<Real> * std::abs(x), 2 * tiny<Real>}),
                             distance);
  }

  X entry(std::size_t point, int position) const { return convert_parts<X>(path_.row(point)[position]); }

  Curves blank(const std::vector<double>& ends) const {
    return {ends, ends, N, derivatives_of<T> + 1, terms()};
  }

  /// y0 + theta (y1 - y0 + (1 - theta) sum_m dense[m] (2 theta - 1)^m), from `from` to `to`.
  void expand(std::size_t point, int c, double from, double to, std::vector<X>& sum) const {
    const PathRow layout = path_.layout_;
    const double h = value_of(entry(point, layout.step()));
    const double start = (from - path_.t(point - 1)) / h;
    const double rate = (to - from) / h;
    const auto multiply_add = [&](double constant, double slope, const X& addend) {
      for (std::size_t m = sum.size(); m-- > 0;)
        sum[m] = constant * sum[m] + (m > 0 ? slope * sum[m - 1] : addend);
    };
    std::ranges::fill(sum, X(0));
    for (int m = layout.dense_terms - 1; m >= 0; --m)
      multiply_add(2 * start - 1, 2 * rate, entry(point, layout.dense(m) + c));
    const X y0 = entry(point - 1, PathRow::state + c);
    multiply_add(1 - start, -rate, entry(point, layout.full_state() + c) - y0);
    multiply_add(start, rate, y0);
  }

  /// Adds an interval of NaN at each end.
  Curves between_nans(const Curves& inner, bool known) const {
    std::vector<double> ends = inner.breaks;
    ends.insert(ends.begin(), beyond(static_cast<Real>(ends.front()), -tiny<Real>));
    ends.push_back(beyond(static_cast<Real>(ends.back()), tiny<Real>));
    Curves outer = blank(ends);
    std::vector<X> polynomial(terms());
    for (int i = 0; i <= outer.intervals(); ++i) {
      for (int c = 0; c < N; ++c) {
        std::ranges::fill(polynomial, missing<X>());
        for (int k = 0; known && i > 0 && i <= inner.intervals() && k < inner.parts; ++k) {
          for (int m = 0; m < inner.terms; ++m)
            dual_part(polynomial[m], k) = inner.polynomial(i - 1, k * N + c)[m];
        }
        outer.set<X>(i, c, polynomial);
      }
    }
    outer.roughness = find_roughness(inner, false);
    outer.roughness.insert(outer.roughness.begin(), smooth_level);
    outer.roughness.push_back(smooth_level);
    return outer;
  }

  Path<T, N> path_;
};

}  // namespace odefuse::detail
