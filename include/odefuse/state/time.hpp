// A trajectory's time, its tstops, and the times inside a step.
#pragma once

#include <cstdint>

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

/// The times inside one step of signed size `h`.
template <class V>
struct StepInterval {
  V t;
  V t_low;
  V h;
  V remaining;  ///< the distance to the next time that it must not cross
  V t_min;
  V t_max;

  ODEFUSE_DETAIL_INLINE V at(const V& theta) const { return clamp(t + (t_low + theta * h), t_min, t_max); }

  /// Whether the step is so short that t hardly tells its stages apart.
  ODEFUSE_DETAIL_INLINE MaskOf<V> is_sliver() const {
    constexpr int roundings = 64;
    return abs(h) <= RealOf<V>(roundings * epsilon<RealOf<V>>) * abs(t);
  }
};

/// A tstop is a time that no step crosses: an end of the span, a cutoff, a jump or a timed action.
template <class V>
struct TimeState {
  V t;
  V t_low;  ///< time is t + t_low, so a step may be far finer than the spacing of t
  V direction;
  V last_tstop;
  V next_tstop;
  V t_min;
  V t_max;  ///< the right-hand side is called in [t_min, t_max] only

  auto fields(auto visit) { return visit(t, t_low, direction, last_tstop, next_tstop, t_min, t_max); }

  ODEFUSE_DETAIL_INLINE V rhs_time() const { return clamp(t, t_min, t_max); }
  ODEFUSE_DETAIL_INLINE V distance_to(const V& time) const { return direction * ((time - t) - t_low); }
  ODEFUSE_DETAIL_INLINE MaskOf<V> at_tstop() const { return t == next_tstop && t_low == 0; }

  /// 2 epsilon min(|t|, |t - last tstop|): time is resolved as finely after a tstop as near zero.
  ODEFUSE_DETAIL_INLINE V resolution() const {
    using T = RealOf<V>;
    return max(T(2 * epsilon<T>) * min(abs(t), abs((t - last_tstop) + t_low)), T(tiny<T>));
  }

  ODEFUSE_DETAIL_INLINE StepInterval<V> interval(const V& size, const V& remaining) const {
    return {t, t_low, direction * size, remaining, t_min, t_max};
  }
};

/// Adds `h` to the two-part time without rounding, by Knuth's two-sum.
template <class V>
ODEFUSE_DETAIL_INLINE Vec<V, 2> add_compensated(const V& t, const V& t_low, const V& h) {
  const V step = h + t_low;
  const V sum = t + step;
  const V taken = sum - t;
  return {sum, (t - (sum - taken)) + (step - taken)};
}

/// The nearest of the declared times ahead of `t`, and the leg that runs until then.
template <class S>
struct NextTstop {
  using T = RealOf<S>;
  T t;
  T direction;
  S time;  ///< the end of the span, until a nearer time has been considered
  int leg = 0;
  bool declared = false;        ///< whether `time` is a declared one
  bool start_declared = false;  ///< whether `t` is

  ODEFUSE_DETAIL_INLINE bool ahead(T other) const { return direction * other > direction * t; }

  ODEFUSE_DETAIL_INLINE void consider(const S& candidate) {
    const T at = value_of(candidate);
    start_declared = start_declared || at == t;
    if (!ahead(at) || direction * at > direction * value_of(time)) return;
    if (at != value_of(time)) time = candidate;
    declared = true;
  }
};

/// A monotonic list of times.
template <class T>
struct TimeList {
  const T* times;
  std::int32_t count;

  /// The number of leading times for which `before` holds: `std::partition_point` for device code.
  template <class Before>
  ODEFUSE_DETAIL_INLINE std::int32_t leading(Before before) const {
    std::int32_t low = 0;
    for (std::int32_t high = count; low < high;) {
      const std::int32_t middle = low + (high - low) / 2;
      if (before(times[middle])) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  /// The number of times below `t`, in an ascending list. A long one is often evenly spaced, as doses are.
  ODEFUSE_DETAIL_INLINE std::int32_t below(T t) const {
    constexpr int least_for_guess = 16;
    if (count >= least_for_guess) {
      const T share = (t - times[0]) / (times[count - 1] - times[0]);
      if (share > 0 && share < 1) {
        const auto nearest = static_cast<std::int32_t>(share * static_cast<T>(count - 1) + T(0.5));
        const std::int32_t j = min(max(nearest, 1), count - 2);
        if (times[j - 1] < t && t <= times[j + 1]) return times[j] < t ? j + 1 : j;
      }
    }
    return leading([&](T time) { return time < t; });
  }
};

/// The nearest normal number beyond `t` in `direction`.
template <class T>
ODEFUSE_DETAIL_INLINE T just_beyond(T t, T direction) {
  if (t == 0) return direction * tiny<T>;
  const auto bits = reinterpret<BitsOf<T>>(t);
  return reinterpret<T>((t > 0) == (direction > 0) ? bits + 1 : bits - 1);
}

/// A right-hand side's test of t may round otherwise than the time c that is declared for it, as `t - a < b`
/// does for c = a + b. So it is kept a margin away from c, which is a multiple of the rounding of c.
///
/// A slope from the wrong side would take the term of the jump out of the derivatives. With those, the margin
/// also covers operands that are far larger than c, as when that is their difference.
struct JumpMargin {
  static constexpr int roundings = 4;
  static constexpr int largest_operand = 2;  ///< in lengths of the span
  /// The most by which it is taken to exceed both c and the end of the span that is nearer to 0. It keeps the
  /// margin small early in a span of many decades.
  template <class T>
  static constexpr T most_cancellation = sizeof(T) == 4 ? 0x1p6 : 0x1p13;

  /// `S` is the number type of the solve.
  template <class S, class T>
  ODEFUSE_DETAIL_INLINE static T at(T c, T t0, T t1) {
    const T operand =
        min(largest_operand * abs(t1 - t0), most_cancellation<T> * max(abs(c), min(abs(t0), abs(t1))));
    return roundings * epsilon<T> * (derivatives_of<S> > 0 ? max(abs(c), operand) : abs(c));
  }
};

/// How far from `time` another time may be and still count as the same: a thousandth of the way to the
/// `other` end of the span, kept between 1 and 8 epsilon of `time`. At 0, epsilon is relative to `other`.
template <class T>
ODEFUSE_DETAIL_INLINE T rounding_at(T time, T other) {
  const T scale = abs(time != 0 ? time : other);
  return isfinite(scale) ? clamp(abs(time - other) / 1000, epsilon<T> * scale, 8 * epsilon<T> * scale) : 0;
}

}  // namespace odefuse::detail
