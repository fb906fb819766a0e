// Each CASE treats a state as a plain number. The first error must hold the cure, whatever follows it.
#include <algorithm>
#include <cmath>

#include "odefuse/odefuse.hpp"

struct Decay {
  void operator()(auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) const {
#if CASE == 1
    dy[0] = std::exp(y[0]);
#elif CASE == 2
    const double x = y[0];
    dy[0] = x;
#elif CASE == 3
    dy[0] = std::max(y[0], 0.0);
#else
    dy[0] = -y[0];
#endif
  }
};

int main() { return odefuse::solve(Decay{}, odefuse::Ivp<double, 1>{}, odefuse::Tsit5{}).ok() ? 0 : 1; }
