// The Boltzmann problem's tables, and the functors and initial values that are made from them.
#pragma once

#include <vector>

#include "problems/boltzmann.hpp"
#include "problems/reference.hpp"

namespace problems::boltzmann {

struct Cosmology {
  of::Table<double, 4> smooth =
      of::read_table<double, 4>(data_file("boltzmann_background"), of::Interpolation::bspline);
  of::Table<double, 4> rows =
      of::read_table<double, 4>(data_file("boltzmann_background"), of::Interpolation::linear);

  template <class Backend = of::Cpu>
  Equations equations(const Backend& backend = {}) const {
    return {smooth.view(backend)};
  }

  template <class Backend = of::Cpu>
  Cutoff cutoff(const Backend& backend = {}) const {
    return {rows.view(backend)};
  }

  template <class T>
  std::vector<Mode<T>> modes(const std::vector<T>& wavenumbers) const {
    std::vector<Mode<T>> all;
    all.reserve(wavenumbers.size());
    for (const T& k : wavenumbers) all.push_back(adiabatic_mode(smooth.view(of::Cpu{}), k));
    return all;
  }
};

}  // namespace problems::boltzmann
