// Fits the three rate constants of Robertson's kinetics to data, by Gauss-Newton on forward derivatives.
#include <Eigen/QR>
#include <odefuse/odefuse.hpp>

#include "expect.hpp"

namespace of = odefuse;

namespace {

/// The parameters are the logarithms of the rate constants.
struct Robertson {
  void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    dy[0] = of::exp(p[2]) * y[1] * y[2] - of::exp(p[0]) * y[0];
    dy[2] = of::exp(p[1]) * y[1] * y[1];
    dy[1] = -dy[0] - dy[2];
  }
};

}  // namespace

int main() {
  // y0 and y1 at each time, from SciPy's Radau with the constants 0.04, 3e7 and 1e4.
  const std::vector<double> times = {100, 1e5};
  const double data[2][2] = {{0.617234882, 6.15359127e-6}, {1.7865921142e-2, 7.2747514684e-8}};

  Eigen::Vector3d logs = Eigen::Vector3d(0.1, 1e7, 2e4).array().log();
  for (int iteration = 0; iteration < 12; ++iteration) {
    using D = of::Dual<double, 3>;
    of::Ivp<D, 3, 3> ivp{.t0 = 0, .t1 = times.back(), .y0 = {1, 0, 0}};
    for (int k = 0; k < 3; ++k) ivp.p[k] = D::variable(logs[k], k);
    const auto r = of::solve(Robertson{}, ivp, of::Rodas5P{}, of::Adaptive{.rtol = 1e-9, .atol = 1e-14},
                             of::save_at(times));
    if (!r.ok()) return 1;

    Eigen::Matrix<double, 4, 3> jacobian;
    Eigen::Vector4d residuals;
    for (int row = 0; row < 4; ++row) {
      const D residual = of::log(r.y(row / 2)[row % 2] / data[row / 2][row % 2]);
      residuals[row] = residual.value;
      for (int k = 0; k < 3; ++k) jacobian(row, k) = residual.grad[k];
    }
    const Eigen::Vector3d step = jacobian.householderQr().solve(residuals);
    logs -= step / std::max(1.0, step.norm());
  }
  expect("k1", std::exp(logs[0]), 0.04, 1e-3);
  expect("k2", std::exp(logs[1]), 3e7, 1e-3);
  expect("k3", std::exp(logs[2]), 1e4, 1e-3);
}
