// Every step of one trajectory.
#pragma once

#include <cstddef>
#include <stdexcept>

#include "odefuse/host/errors.hpp"
#include "odefuse/output/columns.hpp"
#include "odefuse/steppers/step.hpp"
#include "odefuse/system/signs.hpp"

namespace odefuse {

template <class T, int N, int M>
class Result;

namespace detail {
template <class T, int N>
class PathCurves;
}  // namespace detail

/// Every step of one trajectory that was solved with `save_steps` or `save_dense`. It is valid while its
/// result lives. Point 0 is the start, and an action adds a second point at the same time.
template <class T, int N>
class Path {
  using Real = detail::RealOf<T>;
  using Signs = detail::NonNegative<detail::max_states>;

 public:
  /// The number of points.
  std::size_t size() const { return size_; }
  /// The time of a point.
  /// @throws std::out_of_range unless `point < size()`
  Real t(std::size_t point) const { return detail::value_of(row(point)[detail::PathRow::time]); }

  /// The state at a point.
  /// @throws std::out_of_range unless `point < size()`
  Vec<T, N> y(std::size_t point) const {
    Vec<T, N> state;
    for (int i = 0; i < N; ++i) state[i] = row(point)[detail::PathRow::state + i];
    return state;
  }

  /// The solution at `time`, which is NaN outside the part of the span that was solved.
  /// @throws std::invalid_argument without `save_dense`
  Vec<T, N> operator()(Real time) const {
    if (layout_.dense_terms == 0)
      detail::throw_invalid_argument(
          "this path has no interpolants; solve with save_dense() instead of save_steps()");
    Vec<T, N> state;
    for (T& x : state) x = detail::missing<T>();
    if (size_ == 0) return state;
    const Real first = t(0);
    const Real last = t(size_ - 1);
    const Real sign = last < first ? -1 : 1;
    if (!(sign * (time - first) >= -detail::rounding_at(first, last) &&
          sign * (time - last) <= detail::rounding_at(last, first))) {
      return state;
    }
    std::size_t end = 0;  // the first point that is not before `time`
    for (std::size_t high = size_ - 1; end < high;) {
      const std::size_t middle = (end + high) / 2;
      if (sign * t(middle) < sign * time) {
        end = middle + 1;
      } else {
        high = middle;
      }
    }
    if (end == 0 || sign * t(end) <= sign * time) return y(end);
    const T* step = row(end);
    const Real theta = (time - t(end - 1)) / detail::value_of(step[layout_.step()]);
    for (int i = 0; i < N; ++i) {
      T sum = 0;
      for (int m = layout_.dense_terms - 1; m >= 0; --m)
        sum = sum * (2 * theta - 1) + step[layout_.dense(m) + i];
      state[i] =
          detail::lerp(row(end - 1)[detail::PathRow::state + i], step[layout_.full_state() + i], theta) +
          theta * (1 - theta) * sum;
    }
    signs_->clip(state);
    return state;
  }

 private:
  template <class, int, int>
  friend class Result;
  friend class detail::PathCurves<T, N>;

  Path(const T* rows, std::size_t size, detail::PathRow layout, const Signs& signs)
      : rows_(rows), size_(size), layout_(layout), signs_(&signs) {}

  const T* row(std::size_t point) const {
    if (point >= size_)
      throw std::out_of_range(detail::concat("odefuse: point ", point, " of a path of ", size_));
    return rows_ + point * layout_.width();
  }

  const T* rows_;
  std::size_t size_;
  detail::PathRow layout_;
  const Signs* signs_;
};

}  // namespace odefuse
