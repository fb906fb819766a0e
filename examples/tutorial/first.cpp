#include <iostream>
#include <odefuse/odefuse.hpp>
namespace of = odefuse;

struct Gas {
  void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    dy[0] = -2 * y[0] + p[0] * of::exp(-2.5 * t) * (of::exp(-t) - y[0]);
  }
};

int main() {
  const of::Ivp<double, 1, 1> ivp{.t0 = 0, .t1 = 8, .y0 = {1}, .p = {1e7}};
  const auto r = of::solve(Gas{}, ivp, of::Rodas5P{}, of::Adaptive{.rtol = 1e-8, .atol = 1e-14});
  std::cout << r.summary() << "T = " << r.y_end()[0] << '\n';
  return r.ok() ? 0 : 1;
}
