// The linear Einstein-Boltzmann equations in synchronous gauge (Ma and Bertschinger 1995), with no
// tight-coupling approximation: 45 states in x = ln a, one trajectory for each wavenumber k. Thomson
// scattering makes them very stiff at first, and later they oscillate freely. See README.md.
#pragma once

#include <odefuse/odefuse.hpp>

namespace problems::boltzmann {

namespace of = odefuse;

inline constexpr int states = 45;

// Physical densities of baryons, cold dark matter, photons and neutrinos, and c / (100 km/s/Mpc) in Mpc.
inline constexpr double wb = 0.02237, wc = 0.12, wg = 2.473e-5, wn = 1.710e-5, hubble_length = 2997.92458;

// Where each quantity is in the state. Multipole l of the photon temperature is at F + l, of the
// polarisation at G + l, and of the neutrinos at Nu + l.
inline constexpr int h = 0, eta = 1, delta_c = 2, delta_b = 3, theta_b = 4, delta_g = 5, theta_g = 6;
inline constexpr int F = 5, G = 18, delta_n = 29, theta_n = 30, Nu = 29;

// The columns of the background table, which holds their logarithms.
inline constexpr int hubble = 0, conformal_time = 1, opacity = 2, sound_speed2 = 3;

using Background = of::TableView<double, 4>;

template <class T = double>
using Mode = of::Ivp<T, states, 1>;

/// `logs` are the columns of the background at `x`.
ODEFUSE_HD void evolve(auto x, const auto& logs, auto wavenumber, auto baryons, auto cold, const auto& y,
                       auto& dy) {
  const auto per_h = of::exp(-logs[hubble]);  // turns a derivative in conformal time into one in x
  const auto kap = of::exp(logs[opacity]) * per_h;
  const auto per_tau = of::exp(-logs[conformal_time]) * per_h;
  const auto cs2 = of::exp(logs[sound_speed2]);
  const auto per_a = of::exp(-x);
  const auto k = wavenumber * per_h;
  const auto k2 = wavenumber * k;
  const auto g = 1.5 / (hubble_length * hubble_length) * per_a * per_h;

  const auto P = 2 * per_h *
                 (k2 * y[eta] + g * (cold * y[delta_c] + baryons * y[delta_b] +
                                     per_a * (wg * y[delta_g] + wn * y[delta_n])));
  const auto Q = g / (wavenumber * wavenumber) *
                 (baryons * y[theta_b] + 4.0 / 3 * per_a * (wg * y[theta_g] + wn * y[theta_n]));
  const auto shear = 4.0 / 15 * P + 8.0 / 5 * Q;
  const auto Pi = y[F + 2] + y[G] + y[G + 2];
  const auto drag = kap * (y[theta_g] - y[theta_b]);

  // Free streaming of multipoles `first` to `last`, where the hierarchy is closed.
  const auto stream = [&](int Z, int first, int last) {
    for (int l = first; l < last; ++l)
      dy[Z + l] = k * (l / (2.0 * l + 1) * y[Z + l - 1] - (l + 1) / (2.0 * l + 1) * y[Z + l + 1]);
    dy[Z + last] = k * y[Z + last - 1] - (last + 1) * per_tau * y[Z + last];
  };

  dy[h] = P;
  dy[eta] = Q;
  dy[delta_c] = -0.5 * P;
  dy[delta_b] = -per_h * y[theta_b] - 0.5 * P;
  dy[theta_b] = cs2 * k2 * y[delta_b] - y[theta_b] + 4 * wg / (3 * baryons) * per_a * drag;

  dy[delta_g] = -4.0 / 3 * per_h * y[theta_g] - 2.0 / 3 * P;
  dy[theta_g] = k2 * (0.25 * y[delta_g] - 0.5 * y[F + 2]) - drag;
  dy[F + 2] = 8.0 / 15 * per_h * y[theta_g] - 0.6 * k * y[F + 3] + shear + 0.1 * kap * Pi;
  stream(F, 3, 12);
  dy[G] = 0.5 * kap * Pi - k * y[G + 1];
  stream(G, 1, 10);
  dy[G + 2] += 0.1 * kap * Pi;
  for (int i = F + 2; i <= G + 10; ++i) dy[i] -= kap * y[i];

  dy[delta_n] = -4.0 / 3 * per_h * y[theta_n] - 2.0 / 3 * P;
  dy[theta_n] = k2 * (0.25 * y[delta_n] - 0.5 * y[Nu + 2]);
  dy[Nu + 2] = 8.0 / 15 * per_h * y[theta_n] - 0.6 * k * y[Nu + 3] + shear;
  stream(Nu, 3, 15);
}

struct Equations {
  Background background;

  ODEFUSE_HD void operator()(auto x, const auto& y, const auto& p, auto& dy) const {
    evolve(x, background(x), p[0], wb, wc, y, dy);
  }
};

/// The first row of the background at which scattering has become slow enough for an explicit method.
ODEFUSE_HD double end_of_stiffness(const auto& rows, auto wavenumber, double baryons) {
  int low = 0;
  for (int high = 832; low < high;) {  // Row 832 is x = -7, and up to there scattering only weakens.
    const int middle = (low + high) / 2;
    const double x = -20 + middle / 64.0;
    const auto logs = rows(x);
    const double scattering = (1 + 4 * wg / (3 * baryons) * of::exp(-x)) * of::exp(logs[opacity]);
    if (scattering <= 50 * (wavenumber + 10 * of::exp(logs[hubble]))) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return -20 + low / 64.0;
}

struct Cutoff {
  Background rows;  ///< with linear interpolation, which gives the entries themselves at the rows

  template <class T>
  ODEFUSE_HD double operator()(const Mode<T>& mode) const {
    return end_of_stiffness(rows, mode.p[0], wb);
  }
};

/// The adiabatic mode, started well outside the horizon. `background(x)` gives the columns.
template <class T>
Mode<T> adiabatic_mode(const auto& background, T k) {
  const T x0 = of::min(-13, of::log(0.01 * of::sqrt(wg + wn) / (hubble_length * k)));
  const T tau = of::exp(background(x0)[conformal_time]);
  const T z = k * tau * k * tau;
  const double r = wn / (wg + wn);
  const double d = 15 + 4 * r;
  Mode<T> mode{.t0 = x0, .t1 = 0, .p = {k}};
  auto& y = mode.y0;
  y[h] = z / 2;
  y[eta] = 1 - (5 + 4 * r) * z / (12 * d);
  y[delta_c] = y[delta_b] = -z / 4;
  y[delta_g] = y[delta_n] = -z / 3;
  y[theta_b] = y[theta_g] = -k * k * z * tau / 36;
  y[theta_n] = y[theta_g] * (23 + 4 * r) / d;
  y[Nu + 2] = 4 * z / (3 * d);
  return mode;
}

}  // namespace problems::boltzmann
