// In each CASE one function lacks ODEFUSE_HD, which must not compile, or in CASE 5 is too complex for a
// kernel. In CASE 0 and CASE 7 none does.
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

#if CASE == 4 || CASE == 5
struct Inlined {
#if CASE == 5
  ODEFUSE_HD Inlined() {}
  ODEFUSE_HD Inlined(const Inlined& /*other*/) {}
  ODEFUSE_HD
#endif
  void operator()(auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) const { dy[0] = -y[0]; }
};

__global__ void own_kernel(double* y) {
  *y = of::solve_inline(Decay{}, of::Ivp<double, 1>{0, 1, {*y}}, of::leg(of::Tsit5{}, of::rhs(Inlined{})))
           .y[0];
}
#endif

#if CASE == 6
struct Sum {
  double total = 0;
  void add(const of::Vec<double, 1>& y) { total += y[0]; }
  ODEFUSE_HD void merge(const Sum& other) { total += other.total; }
};

template <>
inline constexpr bool of::reduces_on_device<Sum> = true;

bool reduce(const std::vector<of::Ivp<double, 1>>& ivps) {
  return of::ensemble_reduce(Decay{}, ivps, of::Tsit5{}, Sum{}, of::Cuda{}).ok();
}
#endif

#if CASE == 7
/// Both backends then construct the same types of state.
bool solve_on_both(const of::Ivp<double, 12>& ivp) {
  return of::solve(Decay{}, ivp, of::Tsit5{}, of::one_lane).ok() &&
         of::solve(Decay{}, ivp, of::Tsit5{}, of::Cuda{}).ok();
}
#endif

int main() {
  return of::solve(Decay{}, of::Ivp<double, 1>{}, of::switch_at(of::Tsit5{}, Cutoff{}, of::Tsit5{}),
                   of::save_values(Saved{}), of::Cuda{})
                 .ok()
             ? 0
             : 1;
}
