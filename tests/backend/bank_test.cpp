// One solve that feeds the next, with arrays and tables in two dimensions, through a recorded Jacobian and
// with derivatives. Expected values are closed forms.
#include "tests/support/this_backend.hpp"

inline namespace THIS_NAMESPACE {
namespace bank_test {

BACKEND_SUITE(Banks, ThisBackend);

using D = of::Dual<double, 1>;

/// (sin wt, cos wt)
struct Circle {
  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    dy[0] = p[0] * y[1];
    dy[1] = -p[0] * y[0];
  }
};

constexpr int states = 9;

/// With s = sin wt from path p[0], y[i] = s + exp(-k t), where k = rates(p[0], bin of i).
struct Follower {
  of::TableBankView<D, 2> paths;
  of::ArrayView<double, 2> rates;
  of::ArrayView<float> edges;
  of::Table2dView<double, 1> product;

  ODEFUSE_HD void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    using X = of::Number<decltype(dy)>;
    const X s = paths(p[0], X(t))[0];
    for (int i = 0; i < states; ++i)
      dy[i] = paths.slope(p[0], X(t))[0] - product(y[i] - s, rates(p[0], edges.search(p[1] * i)))[0];
  }
};

TYPED_TEST(Banks, PathsArraysAndPlanesKeepSparsityAndDerivatives) {
  const auto circle = [](double t0, double t1, double rate) {
    const D w = D::variable(rate, 0);
    return of::Ivp<D, 2, 1>{t0, t1, {of::sin(w * t0), of::cos(w * t0)}, {w}};
  };
  const std::vector circles = {circle(0, 1, 1), circle(2, -1, 3), circle(0, 0.25, 2), circle(0, 1, NAN),
                               circle(0, 0, 1)};
  const of::TableBank bank(of::ensemble_solve(Circle{}, circles, of::Vern7{}, of::Adaptive{1e-10, 1e-12},
                                              of::save_dense(200), backend()));
  const auto on_host = bank.view(of::Cpu{});
  EXPECT_EQ(on_host.size(), 5);
  for (const double t : {-1.0, 0.3, 2.0}) {
    EXPECT_TRUE(near(on_host(1, t)[1], std::cos(3 * t)));
    EXPECT_TRUE(near(on_host.slope(1, t)[0], 3 * std::cos(3 * t)));
  }
  EXPECT_TRUE(std::isnan(on_host(1, 2.0001)[0]) && std::isnan(on_host.slope(1, -7)[0]));
  EXPECT_EQ(on_host(4, 0)[1], 1);

  const of::Array<double, 2> rates({1, 2, 30, 4, 5, 6}, {2, 3});
  const of::Array<float> edges({2.5, 6});
  const of::Table2d<double, 1> product({-2, 2}, {0, 40}, {0, -80, 0, 80}, of::Interpolation::linear);
  std::vector<of::Ivp<D, states, 2>> ivps(4);
  for (int m = 0; m < 4; ++m) {
    ivps[m] = {0, m == 0 ? 1 : 0.5, {}, {m, 1}};
    for (D& y : ivps[m].y0) y = 1;
  }
  const auto r = of::ensemble_solve(
      Follower{bank.view(backend()), rates.view(backend()), edges.view(backend()), product.view(backend())},
      ivps, of::Rodas5P{}, of::Adaptive{.rtol = 1e-6, .atol = 1e-8}, backend());
  EXPECT_TRUE(mentions(r.summary(), "sparse"));
  for (int i = 0; i < states; ++i) {
    const int bin = i / 3;
    EXPECT_TRUE(near(r.y_end(0)[i].value, std::sin(1) + std::exp(bin == 2 ? -30 : -1 - bin), 1e-7));
    EXPECT_TRUE(near(r.y_end(0)[i].grad[0], std::cos(1), 1e-7));
    EXPECT_TRUE(near(r.y_end(1)[i].value, std::sin(1.5) + std::exp(-0.5 * (4 + bin)), 1e-7));
    EXPECT_TRUE(near(r.y_end(1)[i].grad[0], 0.5 * std::cos(1.5), 1e-6));
  }
  // These read past the end of their paths.
  EXPECT_EQ(r.status(2), of::Status::non_finite);
  EXPECT_NEAR(r.stats(2).t_end.value, 0.25, 1e-9);
  EXPECT_EQ(r.status(3), of::Status::non_finite);
}

}  // namespace bank_test
}  // namespace THIS_NAMESPACE
