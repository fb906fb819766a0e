#include <iostream>
#include <odefuse/odefuse.cuh>
#include <vector>
namespace of = odefuse;

struct Gas {
  of::TableView<double, 2, of::Log::values> history;

  ODEFUSE_HD void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    const auto [coupling, radiation] = history(t);
    dy[0] = -2 * y[0] + p[0] * coupling * (radiation - y[0]);
  }
};

struct Cutoff {
  ODEFUSE_HD auto operator()(const auto& ivp) const { return of::log(ivp.p[0] / 30) / 2.5; }
};

int main() {
  if (of::Cuda::devices() == 0) {
    std::cout << "There is no GPU.\n";
    return 1;
  }
  const auto history = of::read_table<double, 2, of::Log::values>("history.txt", of::Interpolation::cubic);
  std::vector<of::Ivp<double, 1, 1>> ivps;
  for (int i = 1; i <= 1000; ++i) ivps.push_back({.t0 = 0, .t1 = 8, .y0 = {1}, .p = {1e4 * i}});

  const of::Cuda gpu{};
  const auto r =
      of::ensemble_solve(Gas{history.view(gpu)}, ivps, of::switch_at(of::Kvaerno5{}, Cutoff{}, of::Tsit5{}),
                         of::Adaptive{.atol = 1e-14}, of::save_at({4.0, 8.0}), gpu);
  std::cout << r.summary() << "T = " << r.y(999, 1)[0] << '\n';
  return r.ok() ? 0 : 1;
}
