// The equations of cosmologies.cpp: a background with recombination, and Boltzmann modes that read its
// solution.
#pragma once

#include <vector>

#include "problems/boltzmann.hpp"

namespace cosmologies {

namespace of = odefuse;
namespace b = problems::boltzmann;

/// The states are the logarithms that `problems::boltzmann` lists, as functions of x = ln a. The parameters
/// are the physical densities of baryons, cold dark matter and the vacuum.
using Universe = of::Ivp<double, 4, 3>;

/// Until then hydrogen is ionised, and at the temperature of the radiation.
inline constexpr double onset = -7.6;

inline constexpr double radiation = b::wg + b::wn;
inline constexpr double temperature_today = 2.7255;
inline constexpr double hydrogen_per_density = 0.755 * 1.123e-5;  // per cm^3
inline constexpr double cross_section = 6.6525e-25 * 3.0857e24;   // Thomson's, in cm^3 / Mpc
inline constexpr double sound_speed2_per_kelvin = 1.004e-13;

/// Peebles's three-level atom (1968, ApJ 153, 1) and Compton heating, in cm, s and K.
struct Background {
  void operator()(auto x, const auto& y, const auto& p, auto& dy) const {
    const auto a = of::exp(x);
    const auto matter = (p[0] + p[1]) * a;
    const auto vacuum = p[2] * of::pow(a, 4);
    dy[b::hubble] = (vacuum - radiation - matter / 2) / (vacuum + radiation + matter);
    dy[b::conformal_time] = of::exp(-y[b::hubble] - y[b::conformal_time]);

    const auto rate = 9.7156e-15 * of::exp(y[b::hubble]) / a;
    const auto hydrogen = hydrogen_per_density * p[0] / of::pow(a, 3);
    const auto ionised = of::exp(y[b::opacity]) / (cross_section * hydrogen * a);
    const auto gas = of::exp(y[b::sound_speed2]) / sound_speed2_per_kelvin;
    const auto light = temperature_today / a;
    constexpr double binding = 157803;
    const auto capture = [](auto kelvin) {
      return 2.328e-14 * of::sqrt(binding / kelvin) * of::log(binding / kelvin);
    };
    const auto release = capture(light) * 2.4147e15 * light * of::sqrt(light) * of::exp(-binding / 4 / light);
    const auto trapping = 7.148e-17 * hydrogen * (1 - ionised) / rate;
    const auto branching = (1 + 8.227 * trapping) / (1 + (8.227 + release) * trapping);
    const auto net =
        release * of::exp(-0.75 * binding / light) * (1 / ionised - 1) - capture(gas) * hydrogen * ionised;
    const auto heating = 4.9147e-22 * of::pow(light, 4) * ionised / (1 + ionised) * (light / gas - 1);
    dy[b::opacity] = of::select(x < onset, 0, branching * net / rate) - 2;
    dy[b::sound_speed2] = of::select(x < onset, 1, heating / rate) - 2;
  }
};

/// Four baryon densities times four of cold dark matter, all flat and with h = 0.6736.
inline std::vector<Universe> universes() {
  std::vector<Universe> all;
  for (const double baryons : {0.021, 0.022, 0.023, 0.024}) {
    for (const double cold : {0.11, 0.117, 0.124, 0.131}) {
      const double a = std::exp(-20.0);
      const double root = std::sqrt(radiation + (baryons + cold) * a);
      all.push_back({-20,
                     0,
                     {std::log(root / (b::hubble_length * a)),
                      std::log(2 * b::hubble_length * a / (root + std::sqrt(radiation))),
                      std::log(cross_section * hydrogen_per_density * baryons / (a * a)),
                      std::log(sound_speed2_per_kelvin * temperature_today / a)},
                     {baryons, cold, 0.6736 * 0.6736 - baryons - cold - radiation}});
    }
  }
  return all;
}

/// The parameters are the wavenumber, the number of the universe, and its densities of baryons and dark
/// matter.
using Mode = of::Ivp<double, b::states, 4>;

struct Perturbations {
  of::TableBankView<double, 4> backgrounds;

  ODEFUSE_HD void operator()(auto x, const auto& y, const auto& p, auto& dy) const {
    b::evolve(x, backgrounds(p[1], x), p[0], p[2], p[3], y, dy);
  }
};

struct Cutoff {
  of::TableBankView<double, 4> backgrounds;

  ODEFUSE_HD double operator()(const Mode& mode) const {
    return b::end_of_stiffness([&](double x) { return backgrounds(mode.p[1], x); }, mode.p[0], mode.p[2]);
  }
};

/// For each universe, 64 wavenumbers from 1e-4 to `highest` per Mpc.
inline std::vector<Mode> modes(const std::vector<Universe>& all, of::TableBankView<double, 4> backgrounds,
                               double highest) {
  std::vector<Mode> made;
  for (int u = 0; u < backgrounds.size(); ++u) {
    for (int j = 0; j < 64; ++j) {
      const double k = 1e-4 * std::pow(highest / 1e-4, j / 63.0);
      const auto mode = b::adiabatic_mode([&](double x) { return backgrounds(u, x); }, k);
      made.push_back({mode.t0, mode.t1, mode.y0, {k, u, all[u].p[0], all[u].p[1]}});
    }
  }
  return made;
}

}  // namespace cosmologies
