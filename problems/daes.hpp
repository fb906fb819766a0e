// Three differential-algebraic ensembles M y' = f, each a sweep of one parameter over s in [0, 1]. At s = 1/2
// the last two are the Test Set's own. See README.md for their sources.
#pragma once

#include <numbers>
#include <odefuse/core/math.hpp>

#include "problems/small.hpp"

namespace problems {

/// Robertson's reactions, with the conservation of mass in place of the last equation.
struct RobertsonDae {
  static constexpr const char* name = "robertson_dae";
  static constexpr const char* same_as = "robertson";
  static constexpr int states = 3;

  static odefuse::Vec<double, 3> mass() { return {1, 1, 0}; }
  ODEFUSE_HD static odefuse::Ivp<double, 3, 1> ivp(double s) { return Robertson::ivp(s); }

  ODEFUSE_HD constexpr void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    dy[0] = 1e4 * y[1] * y[2] - p[0] * y[0];
    dy[1] = -dy[0] - 3e7 * y[1] * y[1];
    dy[2] = y[0] + y[1] + y[2] - 1;
  }
};

/// The parameter is the coefficient of mass transfer.
struct AkzoNobel {
  static constexpr const char* name = "akzo_nobel";
  static constexpr int states = 6;
  static constexpr double equilibrium = 115.83;

  static odefuse::Vec<double, 6> mass() { return {1, 1, 1, 1, 1, 0}; }
  ODEFUSE_HD static odefuse::Ivp<double, 6, 1> ivp(double s) {
    return {.t0 = 0,
            .t1 = 180,
            .y0 = {0.444, 0.00123, 0, 0.007, 0, equilibrium * 0.444 * 0.007},
            .p = {3.3 * (0.5 + s)}};
  }

  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    const auto root = odefuse::sqrt(y[1]);
    const auto square = y[0] * y[0];
    const auto r1 = 18.7 * square * square * root;
    const auto r2 = 0.58 * y[2] * y[3];
    const auto r3 = 0.58 / 34.4 * y[0] * y[4];
    const auto r4 = 0.09 * y[0] * y[3] * y[3];
    const auto r5 = 0.42 * y[5] * y[5] * root;
    dy[0] = r2 - 2 * r1 - r3 - r4;
    dy[1] = p[0] * (0.9 / 737 - y[1]) - 0.5 * (r1 + r5) - r4;
    dy[2] = r1 - r2 + r3;
    dy[3] = r3 - r2 - 2 * r4;
    dy[4] = r2 - r3 + r5;
    dy[5] = equilibrium * y[0] * y[3] - y[5];
  }
};

/// The states are the voltages of eight nodes, and the parameter is the amplitude of the input.
struct Transistor {
  static constexpr const char* name = "transistor";
  static constexpr int states = 8;
  static constexpr double absolute_per_relative =
      1;  ///< as in the Test Set, for voltages that pass through 0

  static odefuse::Vec<odefuse::Vec<double, 8>, 8> mass() {
    odefuse::Vec<odefuse::Vec<double, 8>, 8> m{};
    const auto capacitor = [&](int a, int b, double farads) {
      m[a][a] = m[b][b] = -farads;
      m[a][b] = m[b][a] = farads;
    };
    capacitor(0, 1, 1e-6);
    capacitor(3, 4, 3e-6);
    capacitor(6, 7, 5e-6);
    m[2][2] = -2e-6;
    m[5][5] = -4e-6;
    return m;
  }
  ODEFUSE_HD static odefuse::Ivp<double, 8, 1> ivp(double s) {
    return {.t0 = 0, .t1 = 0.2, .y0 = {0, 3, 3, 6, 3, 3, 6, 0}, .p = {0.1 * (0.5 + s)}};
  }

  ODEFUSE_HD void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    constexpr double supply = 6;
    constexpr double siemens = 1. / 9000;
    constexpr double gain = 0.99;
    const auto emitter = [](const auto& volts) { return 1e-6 * (odefuse::exp(volts * (1 / 0.026)) - 1); };
    const auto first = emitter(y[1] - y[2]);
    const auto second = emitter(y[4] - y[5]);
    dy[0] = 1e-3 * (y[0] - p[0] * odefuse::sin(200 * std::numbers::pi * t));
    dy[1] = siemens * (2 * y[1] - supply) + (1 - gain) * first;
    dy[2] = siemens * y[2] - first;
    dy[3] = siemens * (y[3] - supply) + gain * first;
    dy[4] = siemens * (2 * y[4] - supply) + (1 - gain) * second;
    dy[5] = siemens * y[5] - second;
    dy[6] = siemens * (y[6] - supply) + gain * second;
    dy[7] = siemens * y[7];
  }
};

}  // namespace problems
