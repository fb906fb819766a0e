// Four small ensembles, each a sweep of one parameter over s in [0, 1]. See README.md for their sources.
#pragma once

#include <odefuse/core/vec.hpp>

namespace problems {

struct Lorenz {
  static constexpr const char* name = "lorenz";
  static constexpr int states = 3;

  template <class T = double>
  ODEFUSE_HD static odefuse::Ivp<T, 3, 1> ivp(T s) {
    return {.t0 = 0, .t1 = 1, .y0 = {1, 0, 0}, .p = {21 * s}};
  }

  ODEFUSE_HD constexpr void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    using X =
        odefuse::Number<decltype(p)>;  // A bare 8.0 / 3 would bring double arithmetic to a float kernel.
    dy[0] = 10 * (y[1] - y[0]);
    dy[1] = y[0] * (p[0] - y[2]) - y[1];
    dy[2] = y[0] * y[1] - X(8.0 / 3) * y[2];
  }
};

struct Robertson {
  static constexpr const char* name = "robertson";
  static constexpr int states = 3;

  ODEFUSE_HD static odefuse::Ivp<double, 3, 1> ivp(double s) {
    return {.t0 = 0, .t1 = 1e5, .y0 = {1, 0, 0}, .p = {0.04 * (0.5 + s)}};
  }

  ODEFUSE_HD constexpr void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    dy[0] = 1e4 * y[1] * y[2] - p[0] * y[0];
    dy[2] = 3e7 * y[1] * y[1];
    dy[1] = -dy[0] - dy[2];
  }
};

struct Hires {
  static constexpr const char* name = "hires";
  static constexpr int states = 8;

  ODEFUSE_HD static odefuse::Ivp<double, 8, 1> ivp(double s) {
    return {.t0 = 0, .t1 = 321.8122, .y0 = {1, 0, 0, 0, 0, 0, 0, 0.0057}, .p = {280 * (0.5 + s)}};
  }

  ODEFUSE_HD constexpr void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    const auto binding = p[0] * y[5] * y[7];
    dy[0] = -1.71 * y[0] + 0.43 * y[1] + 8.32 * y[2] + 0.0007;
    dy[1] = 1.71 * y[0] - 8.75 * y[1];
    dy[2] = -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4];
    dy[3] = 8.32 * y[1] + 1.71 * y[2] - 1.12 * y[3];
    dy[4] = -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6];
    dy[5] = 0.69 * y[3] + 1.71 * y[4] - 0.43 * y[5] + 0.69 * y[6] - binding;
    dy[6] = binding - 1.81 * y[6];
    dy[7] = -dy[6];
  }
};

struct Pollu {
  static constexpr const char* name = "pollu";
  static constexpr int states = 20;

  ODEFUSE_HD static odefuse::Ivp<double, 20, 1> ivp(double s) {
    return {.t0 = 0,
            .t1 = 60,
            .y0 = {0, 0.2, 0, 0.04, 0, 0, 0.1, 0.3, 0.01, 0, 0, 0, 0, 0, 0, 0, 0.007, 0, 0, 0},
            .p = {0.35 * (0.5 + s)}};
  }

  ODEFUSE_HD constexpr void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    const auto r0 = p[0] * y[0];
    const auto r1 = 26.6 * y[1] * y[3];
    const auto r2 = 12300 * y[4] * y[1];
    const auto r3 = 0.00086 * y[6];
    const auto r4 = 0.00082 * y[6];
    const auto r5 = 15000 * y[6] * y[5];
    const auto r6 = 0.00013 * y[8];
    const auto r7 = 24000 * y[8] * y[5];
    const auto r8 = 16500 * y[10] * y[1];
    const auto r9 = 9000 * y[10] * y[0];
    const auto r10 = 0.022 * y[12];
    const auto r11 = 12000 * y[9] * y[1];
    const auto r12 = 1.88 * y[13];
    const auto r13 = 16300 * y[0] * y[5];
    const auto r14 = 4.8e+06 * y[2];
    const auto r15 = 0.00035 * y[3];
    const auto r16 = 0.0175 * y[3];
    const auto r17 = 1e+08 * y[15];
    const auto r18 = 4.44e+11 * y[15];
    const auto r19 = 1240 * y[16] * y[5];
    const auto r20 = 2.1 * y[18];
    const auto r21 = 5.78 * y[18];
    const auto r22 = 0.0474 * y[0] * y[3];
    const auto r23 = 1780 * y[18] * y[0];
    const auto r24 = 3.12 * y[19];
    dy[0] = r1 + r2 + r8 + r10 + r11 + r21 + r24 - r0 - r9 - r13 - r22 - r23;
    dy[1] = r0 + r20 - r1 - r2 - r8 - r11;
    dy[2] = r0 + r16 + r18 + r21 - r14;
    dy[3] = r14 - r1 - r15 - r16 - r22;
    dy[4] = 2 * r3 + r5 + r6 + r12 + r19 - r2;
    dy[5] = r2 + 2 * r17 - r5 - r7 - r13 - r19;
    dy[6] = r12 - r3 - r4 - r5;
    dy[7] = r3 + r4 + r5 + r6;
    dy[8] = -r6 - r7;
    dy[9] = r6 + r8 - r11;
    dy[10] = r7 + r10 - r8 - r9;
    dy[11] = r8;
    dy[12] = r9 - r10;
    dy[13] = r11 - r12;
    dy[14] = r13;
    dy[15] = r15 - r17 - r18;
    dy[16] = -r19;
    dy[17] = r19;
    dy[18] = r22 + r24 - r20 - r21 - r23;
    dy[19] = r23 - r24;
  }
};

}  // namespace problems
