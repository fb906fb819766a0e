// A reducer of the user's that runs on a GPU.
#pragma once

#include "odefuse/results/reducers.hpp"

struct DeviceSum {
  double total = 0;
  ODEFUSE_HD void add(const odefuse::Vec<double, 2>& y) { total += y[0]; }
  ODEFUSE_HD void merge(const DeviceSum& other) { total += other.total; }
};

template <>
inline constexpr bool odefuse::reduces_on_device<DeviceSum> = true;
