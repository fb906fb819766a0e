// Random systems with known solutions: y' = -D Q K Q' D^-1 (y - u) + u', with scales D, a rotation Q and
// rates K that may fade or appear, is solved by u. The last state is a clock, so that K can depend on the
// state.
#pragma once

#include <cstdint>
#include <random>

#include "odefuse/odefuse.hpp"

namespace manufactured {

namespace of = odefuse;

/// Where each quantity is among the parameters. Those of direction i are at `i * per_direction`.
enum Parameter : std::uint8_t {
  scale,
  amplitude,
  frequency,
  phase,
  rate_before,
  rate_after,
  change_at,
  change_width,
  jump,       ///< of the level to which a constant rate pulls
  kink,       ///< in u, so a jump in u'
  bend,       ///< a kink in u'
  breaks_at,  ///< the time of those three
  angle,
  per_direction,
  sense = 3 * per_direction,  ///< the direction of time
  by_state,
  parameters,
};

inline constexpr double span = 8;

/// With 4 states the matrix is tiny and dense. Further ones follow the first, and make it sparse.
template <class S, int N>
using Ivp = of::Ivp<S, N, parameters>;

template <class X>
ODEFUSE_HD void rotate(of::Vec<X, 3>& x, const auto& p, int sign) {
  for (int n = 0; n < 3; ++n) {
    const int i = sign > 0 ? n : 2 - n;
    const int j = (i + 1) % 3;
    // The half-angle's tangent gives an exact rotation without a sine.
    const auto a = p[i * per_direction + angle] * sign;
    const auto c = (1 - a * a) / (1 + a * a);
    const auto s = 2 * a / (1 + a * a);
    const X turned = c * x[i] - s * x[j];
    x[j] = s * x[i] + c * x[j];
    x[i] = turned;
  }
}

/// Direction `i` of u at the time `t`, without the response to a jump.
template <class X>
ODEFUSE_HD X target(const auto& t, const auto* q) {
  const auto past = of::max(t - q[breaks_at], 0);
  return q[amplitude] * of::sin(q[frequency] * t + q[phase]) + (q[kink] + q[bend] * past) * past;
}

inline constexpr int offset = 4;  ///< keeps every state away from zero

struct Equations {
  template <class X, int N>
  ODEFUSE_DETAIL_NOINLINE void operator()(const auto& time, const auto& y, const auto& p,
                                          of::Vec<X, N>& dy) const {
    const auto t = time * p[sense];
    const X clock = of::select(p[by_state] > 0, X(y[3]), X(t));
    of::Vec<X, 3> x;
    for (int i = 0; i < 3; ++i) x[i] = y[i] / p[i * per_direction + scale] - offset;
    rotate(x, p, -1);
    for (int i = 0; i < 3; ++i) {
      const auto* q = &p[i * per_direction];
      const X change = of::tanh((clock - q[change_at]) / q[change_width]);
      const X rate = (q[rate_before] * (1 - change) + q[rate_after] * (1 + change)) / 2;
      const X broken = rate * q[jump] + q[kink] + 2 * q[bend] * (t - q[breaks_at]);
      x[i] = rate * (target<X>(t, q) - x[i]) +
             q[amplitude] * q[frequency] * of::cos(q[frequency] * t + q[phase]) +
             of::select(t > q[breaks_at], broken, X(0));
    }
    rotate(x, p, 1);
    for (int i = 0; i < 3; ++i) dy[i] = x[i] * p[i * per_direction + scale] * p[sense];
    dy[3] = p[sense];
    for (int i = 4; i < N; ++i) dy[i] = dy[0] + 100 * p[sense] * (y[0] - y[i]);
  }
};

template <class S, int N>
of::Vec<S, N> exact(const Ivp<S, N>& ivp, const S& time) {
  const S t = time * ivp.p[sense];
  of::Vec<S, 3> x;
  for (int i = 0; i < 3; ++i) {
    const S* q = &ivp.p[i * per_direction];
    x[i] = target<S>(t, q) - q[jump] * of::expm1(-q[rate_after] * of::max(t - q[breaks_at], 0));
  }
  rotate(x, ivp.p, 1);
  of::Vec<S, N> y;
  for (int i = 0; i < N; ++i)
    y[i] = i < 3 ? (x[i] + offset) * ivp.p[i * per_direction + scale] : i == 3 ? t : y[0];
  return y;
}

enum class Kind : std::uint8_t { fading, appearing, jumps, kinks, bends };

inline constexpr const char* kind_names[] = {"fading", "appearing", "jumps", "kinks", "bends"};

/// Rates go up to 10^decades. With dual numbers the derivative is by the amplitudes.
template <class S, int N>
Ivp<S, N> draw(Kind kind, std::uint64_t seed, double decades) {
  std::mt19937_64 random(seed);
  const auto uniform = [&](double low, double high) {
    return low + (high - low) * static_cast<double>(random() >> 11) * 0x1p-53;
  };
  const auto chance = [&](double share) { return uniform(0, 1) < share; };
  const bool changing = kind == Kind::fading || kind == Kind::appearing;
  const bool rotated = chance(0.6);
  const bool scaled = chance(0.3);
  Ivp<S, N> ivp;
  ivp.p[sense] = chance(0.25) ? -1 : 1;
  ivp.p[by_state] = chance(0.5) ? 1 : 0;
  for (int i = 0; i < 3; ++i) {
    S* q = &ivp.p[i * per_direction];
    q[scale] = scaled ? std::pow(10.0, uniform(-2, 5)) : 1;
    q[amplitude] = i > 0 && chance(0.4) ? 0 : uniform(0.1, 1);
    if constexpr (requires { q[amplitude].grad; }) q[amplitude].grad[0] = 1;
    q[frequency] = std::pow(10.0, uniform(-1, 0.3));
    q[phase] = uniform(0, 6.28);
    q[angle] = rotated ? uniform(-1, 1) : 0;
    q[change_at] = uniform(1, 6);
    q[change_width] = std::pow(10.0, uniform(-3.5, -0.7));
    q[breaks_at] = uniform(1, 7);
    const double stiff = std::pow(10.0, uniform(2, decades));
    const double mild = chance(0.5) ? 0 : uniform(0, 1);
    q[rate_before] = q[rate_after] =
        (changing ? i > 0 : i == 0) || chance(0.3) ? (i > 0 && chance(0.5) ? mild : stiff) : mild;
    if (i > 0 && chance(0.6)) continue;
    const double size = (chance(0.5) ? 1 : -1) * std::pow(10.0, uniform(-3, 0));
    if (changing) {
      q[rate_before] = kind == Kind::fading ? stiff : mild;
      q[rate_after] = kind == Kind::fading ? mild : stiff;
    }
    if (kind == Kind::jumps) q[jump] = size;
    if (kind == Kind::kinks) q[kink] = size / 8;
    if (kind == Kind::bends) q[bend] = size / 50;
  }
  ivp.t1 = span * ivp.p[sense];
  ivp.y0 = exact(ivp, S(0));
  return ivp;
}

}  // namespace manufactured
