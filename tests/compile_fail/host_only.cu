// In each CASE one function lacks ODEFUSE_HD, which must not compile. With CASE 0 none does.
#include "odefuse/odefuse.cuh"

namespace of = odefuse;

struct Decay {
#if CASE != 1
  ODEFUSE_HD
#endif
  void operator()(auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) const { dy[0] = -y[0]; }
};

struct Cutoff {
#if CASE != 2
  ODEFUSE_HD
#endif
  constexpr double operator()(const of::Ivp<double, 1>& ivp) const { return ivp.t1 / 2; }
};

struct Saved {
#if CASE == 3
  using Pair = std::array<double, 2>;  // whose operator[] is host code
#else
  using Pair = of::Vec<double, 2>;
#endif
  ODEFUSE_HD Pair operator()(double t, const auto& y, const auto& /*p*/) const { return {t, y[0]}; }
};

int main() {
  return of::solve(Decay{}, of::Ivp<double, 1>{}, of::switch_at(of::Tsit5{}, Cutoff{}, of::Tsit5{}),
                   of::save_values(Saved{}), of::Cuda{})
                 .ok()
             ? 0
             : 1;
}
