// Three classic test problems, from Hairer, Norsett and Wanner, Solving Ordinary Differential Equations I and
// II.
#pragma once

#include <odefuse/core/math.hpp>

namespace problems {

struct VanDerPol {
  static constexpr const char* name = "van_der_pol";

  ODEFUSE_HD static odefuse::Ivp<double, 2, 1> ivp(double mu = 1000) {
    return {.t0 = 0, .t1 = 2000, .y0 = {2, 0}, .p = {mu}};
  }

  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    dy[0] = y[1];
    dy[1] = p[0] * (1 - y[0] * y[0]) * y[1] - y[0];
  }
};

/// One period of an orbit about the Earth and the Moon.
struct Arenstorf {
  static constexpr const char* name = "arenstorf";

  static odefuse::Ivp<double, 4> ivp() {
    return {.t0 = 0, .t1 = 17.065216560157963, .y0 = {0.994, 0, 0, -2.0015851063790825}};
  }

  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) const {
    constexpr double moon = 0.012277471;
    constexpr double earth = 1 - moon;
    const auto to_earth = earth / odefuse::pow(odefuse::hypot(y[0] + moon, y[1]), 3);
    const auto to_moon = moon / odefuse::pow(odefuse::hypot(y[0] - earth, y[1]), 3);
    dy[0] = y[2];
    dy[1] = y[3];
    dy[2] = y[0] + 2 * y[3] - to_earth * (y[0] + moon) - to_moon * (y[0] - earth);
    dy[3] = y[1] - 2 * y[2] - (to_earth + to_moon) * y[1];
  }
};

/// Seven stars in a plane, of masses 1 to 7: all x, all y, and then their velocities.
struct Pleiades {
  static constexpr const char* name = "pleiades";

  static odefuse::Ivp<double, 28> ivp() {
    return {.t0 = 0, .t1 = 3, .y0 = {3, 3, -1, -3, 2, -2,   2,    3, -3, 2, 0,     0, -4, 4,
                                     0, 0, 0,  0,  0, 1.75, -1.5, 0, 0,  0, -1.25, 1, 0,  0}};
  }

  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) const {
    for (int i = 0; i < 14; ++i) dy[i] = y[14 + i];
    for (int i = 0; i < 7; ++i) {
      for (int j = 0; j < 7; ++j) {
        if (j == i) continue;
        const auto pull =
            (j + 1) * odefuse::pow(odefuse::pow(y[j] - y[i], 2) + odefuse::pow(y[7 + j] - y[7 + i], 2), -1.5);
        dy[14 + i] += pull * (y[j] - y[i]);
        dy[21 + i] += pull * (y[7 + j] - y[7 + i]);
      }
    }
  }
};

}  // namespace problems
