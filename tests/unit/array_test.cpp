// Arrays that a right-hand side indexes with numbers of its own type.
#include <array>
#include <numeric>

#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"

namespace array_test {

TEST(Array, IndicesAreRoundedDownAndClampedOnEachAxis) {
  std::vector<int> numbers(24);
  std::iota(numbers.begin(), numbers.end(), 0);
  const of::Array<double, 3> array(numbers, {2, 3, 4});
  const auto view = array.view(of::Cpu{});
  EXPECT_EQ(view(1, 2, 3), 23);
  EXPECT_EQ(view(-5, 7, std::uint64_t{1} << 63), 11);
  EXPECT_EQ(view.at<float>(1, 0, 2), 14);
  EXPECT_EQ(view(0.9, 1.9, 2.9), 6);
  EXPECT_EQ(view(-5, 7, -INFINITY), 8);
  EXPECT_EQ(view(1e300, -1, INFINITY), 15);
  EXPECT_TRUE(std::isnan(view(NAN, 0, 0)) && std::isnan(view(0, NAN, 0)) && std::isnan(view(0, 0, NAN)));
  EXPECT_EQ(view.extent(1), 3);
  EXPECT_EQ(view.search(1, 0, 13.5), 2);
  EXPECT_TRUE(std::isnan(of::ArrayView<double>{}(0)));
  EXPECT_TRUE(
      mentions(refusal([&] { return of::Array<double, 2>(numbers, {5, 5}); }), "extents multiply to 25"));
  EXPECT_TRUE(mentions(refusal([] { return of::Array<double>(std::vector<double>{}); }), "extent 0"));
}

TEST(Array, AnElementAtIntegersKeepsItsDerivatives) {
  using D = of::Dual<double, 1>;
  const of::Array<D> array(std::vector{D(1), D(2, {3})});
  EXPECT_EQ(array.view(of::Cpu{}).at<D>(1).grad[0], 3);
}

TEST(Array, SearchIsUpperBoundAndNeedsOrder) {
  const std::vector<double> edges = {-1, 0, 0, 0, 2, 5, 5};
  const of::Array<double> array(edges);
  for (int n = -4; n < 13; ++n)
    EXPECT_EQ(array.view(of::Cpu{}).search(n / 2.0),
              std::ranges::upper_bound(edges, n / 2.0) - edges.begin());
  EXPECT_TRUE(std::isnan(of::Array<double>({2, 1, 3}).view(of::Cpu{}).search(2)));
}

TEST(Array, RunOfNeighboursStaysInsideItsRow) {
  const of::Array<double, 2> array({0, 1, 2, 3, 10, 11, 12, 13}, {2, 4});
  const auto run = [&](double row, double first) {
    return of::detail::ViewAccess::run<3>(array.view(of::Cpu{}), row, first);
  };
  EXPECT_EQ(run(0, -5), (of::Vec{0.0, 1.0, 2.0}));
  EXPECT_EQ(run(0, 3), (of::Vec{1.0, 2.0, 3.0}));
  EXPECT_EQ(run(7, 1.5), (of::Vec{11.0, 12.0, 13.0}));
  EXPECT_TRUE(std::isnan(run(0, NAN)[2]));
}

TEST(Array, PaddingThatOnceHeldAViewIsNoView) {
  const of::Array<double> array({1, 2});
  const auto view = array.view(of::Cpu{});
  for (const bool member : {false, true}) {
    std::array<std::uint64_t, sizeof view / sizeof(std::uint64_t)> functor{};
    std::memcpy(functor.data(), &view, sizeof(std::uint64_t));
    std::memcpy(functor.data(), &member, sizeof member);
    int views = 0;
    of::detail::each_handle(functor, [&](std::size_t /*offset*/, auto /*word*/) { ++views; });
    EXPECT_EQ(views, 0);
  }
}

}  // namespace array_test
