// Tables, branches, plain functions and Eigen in a right-hand side.
#include <odefuse/interop/eigen.hpp>
#include <odefuse/odefuse.hpp>

#include "expect.hpp"

namespace of = odefuse;

namespace {

struct Cooling {
  of::TableView<double, 1> outside;

  ODEFUSE_HD void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    of::Number<decltype(dy)> loss = p[0] * (y[0] - outside(t)[0]);
    if (t >= 2) loss *= 2;  // the window is open
    dy[0] = -loss;
  }
};

void legacy(double t, const of::Vec<double, 1>& y, const of::Vec<double, 1>& p, of::Vec<double, 1>& dy) {
  dy[0] = -p[0] * std::exp(-t) * y[0];
}

struct Rotation {
  Eigen::Matrix2d a{{0, -1}, {1, 0}};

  void operator()(auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) const {
    of::as_eigen(dy) = a * of::as_eigen(y);
  }
};

}  // namespace

int main() {
  const of::Ivp<double, 1, 1> tea{.t0 = 0, .t1 = 3, .y0 = {90}, .p = {0.5}};
  const std::vector<double> hours = {0, 1, 5};
  const std::vector<double> degrees = {20, 20, 20};

  const of::Table<double, 1> table(hours, degrees, of::Interpolation::cubic);
  const auto cooled = of::solve(Cooling{table.view(of::Cpu{})}, tea, of::Tsit5{}, of::jumps_at({2.0}));
  expect("temperature", cooled.y(0)[0], 20 + 70 * std::exp(-2.0));

  expect("plain function", of::solve(legacy, tea, of::Tsit5{}).y(0)[0],
         90 * std::exp(0.5 * std::expm1(-3.0)));

  const std::vector<of::Ivp<double, 2>> starts = {{.t0 = 0, .t1 = 1, .y0 = Eigen::Vector2d::UnitX()}};
  const auto turned = of::ensemble_solve(Rotation{}, starts, of::Tsit5{}, of::save_at({0.5, 1.0}));
  const auto columns = of::as_eigen(turned, 0);  // one for each slot, not a copy
  expect("sine", columns(1, 1), std::sin(1.0));
}
