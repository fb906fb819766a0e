// Which states must not be negative.
#pragma once

#include <cstdint>

#include "odefuse/core/limits.hpp"
#include "odefuse/core/math.hpp"

namespace odefuse::detail {

struct AnySigns {
  static constexpr bool constrained = false;
  ODEFUSE_DETAIL_INLINE static void clip(auto& /*y*/) {}
  ODEFUSE_DETAIL_INLINE static void clip_within(auto& /*y*/, const auto& /*tolerances*/) {}
};

template <int N>
struct NonNegative {
  static constexpr bool constrained = true;
  std::uint32_t bits[(N + 31) / 32];

  ODEFUSE_DETAIL_INLINE bool has(int i) const { return (bits[i / 32] >> (i % 32) & 1U) != 0; }
  ODEFUSE_DETAIL_INLINE void add(int i) { bits[i / 32] |= 1U << (i % 32); }

  /// Derivatives and NaNs stay as they are.
  template <class S, int Count>
  ODEFUSE_DETAIL_INLINE void clip(Vec<S, Count>& y) const {
    each<Count>([&](int i) {
      if (has(i)) assign_where(value_of(y[i]) < 0, dual_part(y[i], 0), 0);
    });
  }

  /// The same for states that are negative by less than atol, or by the rounding of the largest.
  template <class S, int Count>
  ODEFUSE_DETAIL_INLINE void clip_within(Vec<S, Count>& y, const auto& tolerances) const {
    ValueOf<S> rounding = 0;
    each<Count>([&](int i) { rounding = max(rounding, Count * epsilon<RealOf<S>> * abs(value_of(y[i]))); });
    each<Count>([&](int i) {
      auto& x = dual_part(y[i], 0);
      if (has(i)) assign_where(x < 0 && -x <= max(rounding, tolerances.atol(i)), x, 0);
    });
  }

  template <class S, int Count>
  ODEFUSE_DETAIL_INLINE MaskOf<ValueOf<S>> violated_by(const Vec<S, Count>& y) const {
    auto negative = no_lanes<ValueOf<S>>();
    each<Count>([&](int i) {
      if (has(i)) negative = negative || value_of(y[i]) < 0;
    });
    return negative;
  }
};

}  // namespace odefuse::detail
