// Which states must not be negative.
#pragma once

#include <cstdint>

#include "odefuse/core/limits.hpp"
#include "odefuse/core/team.hpp"

namespace odefuse::detail {

struct AnySigns {
  static constexpr bool constrained = false;
  ODEFUSE_DETAIL_INLINE static auto clipped(int /*i*/, const auto& value) { return value; }
  ODEFUSE_DETAIL_INLINE static void clip(auto& /*y*/) {}
  ODEFUSE_DETAIL_INLINE static void cut_off(auto& /*y*/) {}
  ODEFUSE_DETAIL_INLINE static void clip_within(auto& /*y*/, const auto& /*tolerances*/) {}
};

template <int N>
struct NonNegative {
  static constexpr bool constrained = true;
  std::uint32_t bits[(N + 31) / 32];

  ODEFUSE_DETAIL_INLINE bool has(int i) const { return (bits[i / 32] >> (i % 32) & 1U) != 0; }
  ODEFUSE_DETAIL_INLINE void add(int i) { bits[i / 32] |= 1U << (i % 32); }

  template <class V>
  ODEFUSE_DETAIL_INLINE V clipped(int i, V value) const {
    if (has(i)) assign_where(value < 0, value, 0);
    return value;
  }

  /// Derivatives and NaNs stay as they are.
  template <class Vector, class S = typename Vector::value_type>
  ODEFUSE_DETAIL_INLINE void clip(Vector& y) const {
    each_own<Vector>([&](int i) { dual_part(y[i], 0) = clipped(i, value_of(y[i])); });
  }

  /// `clip` for states that are negative by less than atol, or by the rounding of the largest.
  template <class Vector, class S = typename Vector::value_type>
  ODEFUSE_DETAIL_INLINE void clip_within(Vector& y, const auto& tolerances) const {
    ValueOf<S> rounding = 0;
    each_own<Vector>(
        [&](int i) { rounding = max(rounding, Vector::size() * epsilon<RealOf<S>> * abs(value_of(y[i]))); });
    team_max<TeamOf<Vector>>(rounding);
    each_own<Vector>([&](int i) {
      auto& x = dual_part(y[i], 0);
      if (has(i)) assign_where(x < 0 && -x <= max(rounding, tolerances.atol(i)), x, 0);
    });
  }

  /// max(y, 0), with its derivatives: for where that is part of the model, and no correction of an error.
  template <class Vector, class S = typename Vector::value_type>
  ODEFUSE_DETAIL_INLINE void cut_off(Vector& y) const {
    each_own<Vector>([&](int i) {
      if (has(i)) assign_where(value_of(y[i]) < 0, y[i], S(0));
    });
  }

  template <class Vector, class S = typename Vector::value_type>
  ODEFUSE_DETAIL_INLINE MaskOf<ValueOf<S>> violated_by(const Vector& y) const {
    auto negative = no_lanes<ValueOf<S>>();
    each_own<Vector>([&](int i) {
      if (has(i)) negative = negative || value_of(y[i]) < 0;
    });
    team_any<TeamOf<Vector>>(negative);
    return negative;
  }
};

}  // namespace odefuse::detail
