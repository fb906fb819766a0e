// Reverse mode by the entries of matrices, whose outer products a CPU holds back.
#include "tests/support/gradients.hpp"

namespace matrix_gradient_test {

constexpr int hidden = 10;
constexpr int count = hidden * (2 + hidden + 2);

/// A neural network. It skips its second layer where the logarithms of the first are undefined.
template <class T>
struct Network {
  of::ArrayView<T> weights;

  template <class Y, class P, class Out>
  ODEFUSE_DETAIL_NOINLINE void operator()(auto t, const Y& y, const P& p, Out& dy) const {
    using X = of::Number<Out>;
    int next = 0;
    const auto layer = [&](const auto& in, auto& out, auto activate) {
      for (X& sum : out) {
        sum = 0;
        for (const auto& x : in) sum += weights.template at<X>(next++) * x;
        sum = activate(sum);
      }
    };
    of::Vec<X, hidden> first;
    of::Vec<X, hidden> second;
    layer(y, first, [&](X sum) { return of::log(p[0] + of::tanh(sum)); });
    layer(first, second, [&](X sum) { return of::select(p[0] > 1, of::tanh(sum), X(0)); });
    layer(second, dy, [](X sum) { return sum; });
    dy[0] += p[1] * of::cos(20 * t);
  }
};

double weight(int n) { return std::sin(1.0 + n * n) / 2; }

auto solve_case(auto solve, const auto& weights, const auto& ivps, const auto&... more) {
  return solve(Network{weights.view(of::Cpu{})}, ivps, of::switch_at(of::Rodas3{}, 0.025, of::Vern7{}),
               of::Adaptive{1e-7, 1e-9}, of::save_at({0.3, 0.9}), more...);
}

/// Some go round twice, as p1 is faint.
template <class T>
auto trajectories() {
  std::vector<of::Ivp<T, 2, 2>> ivps;
  ivps.reserve(20);
  for (int n = 0; n < 20; ++n)
    ivps.push_back(
        {0.01 * (n % 3), 1, {std::sin(n), std::cos(3 * n)}, {n % 4 == 0 ? -2 : 2, n % 5 == 0 ? 1e-7 : 1}});
  return ivps;
}

struct Weights {
  of::Array<double> array{[] {
    std::vector<double> all(count);
    for (int n = 0; n < count; ++n) all[n] = weight(n);
    return all;
  }()};

  std::vector<double> gradient(const auto& ivps, int threads, std::size_t bytes = 0) const {
    return solve_case(Reverse{}, array, ivps, of::by_entries(array), of::Checkpoints{bytes}, of::Cpu{threads})
        .gradient(array);
  }
};

TEST(MatrixGradient, AgreesWithDualsInEachLayer) {
  using D = of::Dual<double, 1>;
  const std::vector<double> gradient = Weights{}.gradient(trajectories<double>(), 2);
  for (const int seeded : {3, 2 * hidden, 4 * hidden + 7, count - 2 * hidden - 1, count - 1}) {
    std::vector<D> weights(count);
    for (int n = 0; n < count; ++n) weights[n] = D(weight(n), {n == seeded ? 1 : 0});
    const auto r = solve_case([](const auto&... all) { return of::ensemble_solve(all...); },
                              of::Array<D>(weights), trajectories<D>(), of::one_lane);
    double expected = 0;
    for (std::size_t i = 0; i < r.size(); ++i) {
      for (const std::size_t slot : {0, 1}) {
        const auto& y = r.y(i, slot);
        const auto cotangent = Loss{}(i, slot, of::detail::values_of(y));
        expected += cotangent[0] * y[0].grad[0] + cotangent[1] * y[1].grad[0];
      }
    }
    EXPECT_GT(std::abs(expected), 1e-2) << seeded;
    EXPECT_NEAR(gradient[seeded], expected, 1e-5) << seeded;
  }
}

TEST(MatrixGradient, DependsNeitherOnOrderNorOnThreadsNorOnTheRoomForCheckpoints) {
  const Weights weights;
  auto ivps = trajectories<double>();
  const std::vector<double> gradient = weights.gradient(ivps, 1);
  std::ranges::rotate(ivps, ivps.begin() + 13);
  EXPECT_EQ(weights.gradient(ivps, 3), gradient);
  const std::vector<double> repeated = weights.gradient(ivps, 1, 4000);
  for (int n = 0; n < count; ++n) EXPECT_NEAR(repeated[n], gradient[n], 1e-12) << n;
}

}  // namespace matrix_gradient_test
