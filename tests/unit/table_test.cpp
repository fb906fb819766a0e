// Tables and banks against closed forms.
#include <random>

#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"

namespace table_test {

using of::Interpolation;

double cubic(double x) { return 1 + x * (2 - x * (3 - x)); }

template <class F>
of::Table<double, 1> tabulate(const std::vector<double>& x, F f, Interpolation kind) {
  std::vector<double> y(x.size());
  std::transform(x.begin(), x.end(), y.begin(), f);
  return {x, y, kind};
}

double at(const of::Table<double, 1>& table, double x) { return table.view(of::Cpu{})(x)[0]; }

const std::vector<double> even = {0, 0.5, 1, 1.5, 2, 2.5, 3};
const std::vector<double> uneven = {3, 2.9, 2, 0.7, 0.6, 0};

TEST(Table, LinearJoinsTheRowsAndKeepsItsEndValues) {
  for (const auto& x : {even, uneven}) {
    const auto table = tabulate(x, cubic, Interpolation::linear);
    for (std::size_t i = 1; i < x.size(); ++i)
      EXPECT_NEAR(at(table, (x[i] + 3 * x[i - 1]) / 4), (cubic(x[i]) + 3 * cubic(x[i - 1])) / 4, 1e-14);
    EXPECT_EQ(at(table, -INFINITY), 1);
    EXPECT_NEAR(at(table, 7), cubic(3), 1e-14);
    EXPECT_EQ(table.view(of::Cpu{})(of::Dual<double, 1>::variable(7, 0))[0].grad[0], 0);
    EXPECT_TRUE(std::isnan(at(table, NAN)));
  }
}

TEST(Table, SpanMayExceedTheLargestNumber) {
  const auto table =
      tabulate({-1e308, -1e307, 0, 1.5e308}, [](double x) { return x / 4; }, Interpolation::linear);
  EXPECT_DOUBLE_EQ(at(table, 1e308), 0.25e308);
}

TEST(Table, NotAKnotSplineIsExactOnCubics) {
  for (const auto& x : {even, uneven, {0, 1, 2.5, 3}}) {
    const auto table = tabulate(x, cubic, Interpolation::cubic);
    for (int n = 0; n <= 30; ++n) {
      const auto y = table.view(of::Cpu{})(of::Dual<double, 1>::variable(n / 10.0, 0))[0];
      EXPECT_NEAR(y.value, cubic(n / 10.0), 1e-13);
      EXPECT_NEAR(y.grad[0], 2 - 0.6 * n + 0.03 * n * n, 1e-12);
    }
  }
  EXPECT_NEAR(at(tabulate({0, 1, 3}, [](double x) { return x * x; }, Interpolation::cubic), 2), 4, 1e-14);
  EXPECT_NEAR(at(tabulate({0, 2}, [](double x) { return x * x; }, Interpolation::cubic), 1), 2, 1e-14);
}

TEST(Table, BSplineTakesTheRowsAsControlPoints) {
  // On an even grid it adds h^2 f'' / 6 to a cubic.
  const auto table = tabulate(even, cubic, Interpolation::bspline);
  for (int n = 5; n <= 25; ++n)
    EXPECT_NEAR(at(table, n / 10.0), cubic(n / 10.0) + 0.25 * (n / 10.0 - 1), 1e-13);
  EXPECT_EQ(at(table, 0), at(table, 0.5));
  // On any grid, control points at the means of three knots give a straight line.
  const std::vector<double> knots = {0, 1, 1.5, 4, 4.2, 7, 8};
  std::vector<double> means(knots.size());
  for (std::size_t i = 1; i + 1 < knots.size(); ++i) means[i] = (knots[i - 1] + knots[i] + knots[i + 1]) / 3;
  means.back() = 8;
  for (const double x : {1.0, 1.2, 3.0, 4.1, 6.9})
    EXPECT_NEAR(at({knots, means, Interpolation::bspline}, x), x, 1e-13);
}

TEST(Table, BadRowsAreRefused) {
  const auto with = [](std::vector<double> x, std::vector<double> y,
                       Interpolation kind = Interpolation::linear) {
    return refusal([&] { return of::Table<float, 1>(x, y, kind); });
  };
  EXPECT_TRUE(mentions(with({0, 1, 2}, {0, 1}), "3 abscissae and 2 rows"));
  EXPECT_TRUE(mentions(with({0, 1, 2}, {0, 1, 2}, Interpolation::bspline), "at least 4 rows"));
  EXPECT_TRUE(mentions(with({0, 1, 1 + 1e-9}, {0, 1, 2}), "row 2 of a table has the abscissa 1, after 1"));
  EXPECT_TRUE(mentions(with({0, 1}, {0, NAN}), "row 1 of a table is not finite"));
  EXPECT_TRUE(mentions(with({0, 1, 1, 2}, {0, 1, 1, 2}), "row 2 of a table has the abscissa 1, after 1"));
  EXPECT_TRUE(mentions(with({0, 1e-40, 1}, {0, 1, 0}), "rescale the abscissa"));
  EXPECT_TRUE(mentions(with({0, 1}, {3e38, -3e38}), "rescale the abscissa or the entries"));
  EXPECT_TRUE(mentions(with({0, 1}, {1e-47, 3e-46}), "which float cannot hold"));
  using Power = of::Table<double, 1, of::Log::x | of::Log::values>;
  EXPECT_TRUE(
      mentions(refusal([] { return Power({0, 1}, {1, 1}, Interpolation::linear); }), "logarithmic axis"));
  EXPECT_TRUE(mentions(refusal([] { return Power({1, 2}, {1, 0}, Interpolation::linear); }),
                       "row 1 of a table has the entry 0"));
}

TEST(Table, UnitOfTheAbscissaDoesNotMatterInFloat) {
  for (const double unit : {1e-15, 1e18}) {
    const of::Table<float, 1> table({0, unit, 2 * unit, 4 * unit}, {cubic(0), cubic(1), cubic(2), cubic(4)},
                                    Interpolation::cubic);
    EXPECT_NEAR(table.view(of::Cpu{})(3 * unit)[0], cubic(3), 1e-5);
  }
}

TEST(Table, PaddingAtTheEndsIsLeftOut) {
  for (const std::vector<double>& x : {std::vector{0.0, 0.0, 0.0, 1.0, 2.5, 3.0, 3.0}, {3, 2.5, 1, 0, 0}})
    EXPECT_NEAR(at(tabulate(x, cubic, Interpolation::cubic), 2), cubic(2), 1e-13);
}

TEST(Table, MonotoneIsPchipAndStaysBetweenItsRows) {
  // From SciPy's PchipInterpolator.
  const of::Table<double, 1> table({0, 1, 2.5, 3, 5, 6}, {1, 1.1, 4, 9, 2, 2.5}, Interpolation::monotone);
  for (const auto& [x, y] : {std::pair{0.3, 1.010298969072165},
                             {1.7, 1.8047371797106222},
                             {2.9, 8.538426023084993},
                             {4.1, 4.976750000000001},
                             {5.6, 2.1079999999999997}})
    EXPECT_NEAR(at(table, x), y, 1e-13);
  const std::vector<double> rates = {1e-3, 2.1e-15, 3.1e-16, 1, 1, 5000, 5001};
  const of::Table<double, 1> steep(even, rates, Interpolation::monotone);
  for (int n = 0; n < 300; ++n) {
    const auto [low, high] = std::minmax(rates[n / 50], rates[n / 50 + 1]);
    EXPECT_GE(at(steep, n / 100.0), low * (1 - 1e-12)) << n;
    EXPECT_LE(at(steep, n / 100.0), high * (1 + 1e-12)) << n;
  }
}

template <class T>
void check_sign_near_zeros() {
  std::mt19937 random(5);
  std::uniform_real_distribution<double> uniform;
  for (int round = 0; round < 2000; ++round) {
    const double sign = round % 2 == 0 ? 1 : -1;
    std::vector<double> x(2 + round % 5);
    std::vector<double> y(x.size());
    const std::size_t zero = random() % x.size();
    for (std::size_t i = 0; i < x.size(); ++i) {
      x[i] =
          i == zero ? 0 : static_cast<double>(i) - static_cast<double>(zero) + 0.9 * uniform(random) - 0.45;
      y[i] = i == zero ? 0 : sign * std::pow(uniform(random), 4);
    }
    const of::Table<T, 1> table(x, y, Interpolation::monotone);
    for (int n = 0; n < 200; ++n) {
      const auto near = static_cast<T>(std::pow(-0.8, n));
      ASSERT_GE(sign * table.view(of::Cpu{})(near)[0], 0) << round << ' ' << near;
    }
  }
}

TEST(Table, MonotoneKeepsTheSignOfItsEntriesNearAZero) {
  check_sign_near_zeros<float>();
  check_sign_near_zeros<double>();
}

template <class T>
void check_last_rows(Interpolation kind) {
  for (int width = 1; width <= 200; ++width) {
    SCOPED_TRACE(width);
    const std::vector<double> x = {0, 1, 2, 2.0 + width};
    const std::vector<double> y = {1e12, 7e11, 3e11, width % 2 * 1e-9};
    std::vector<double> product;
    for (const double a : y) {
      for (const double b : y) product.push_back(a * b);
    }
    const of::Table<T, 1> table(x, y, kind);
    const of::TableBank bank(std::vector{table, table});
    for (const T end : {static_cast<T>(x[3]), T(1000)}) {
      ASSERT_EQ(table.view(of::Cpu{})(end)[0], static_cast<T>(y[3]));
      ASSERT_EQ(bank.view(of::Cpu{})(T(1), of::detail::Pack<T, 2>(end))[0].get(1), static_cast<T>(y[3]));
      if (kind == Interpolation::monotone) continue;
      const of::Table2d<T, 1> plane(x, x, product, kind);
      ASSERT_EQ(plane.view(of::Cpu{})(end, T(1))[0], static_cast<T>(y[3] * y[1]));
      ASSERT_EQ(plane.view(of::Cpu{})(T(1), end)[0], static_cast<T>(y[3] * y[1]));
      ASSERT_EQ(plane.view(of::Cpu{})(end, end)[0], static_cast<T>(y[3] * y[3]));
    }
  }
}

TEST(Table, LastRowGivesItsEntryExactly) {
  for (const auto kind : {Interpolation::linear, Interpolation::cubic, Interpolation::monotone}) {
    check_last_rows<float>(kind);
    check_last_rows<double>(kind);
  }
  // Only the last three control points count at the end of a B-spline.
  EXPECT_EQ(at({uneven, std::vector{0.0, 0.0, 0.0, 1e11, 3e11, 1e12}, Interpolation::bspline}, 7), 0);
}

TEST(Table, LastRowHasTheDerivativesOfTheLastInterval) {
  using D = of::Dual<double, 1>;
  // On an even grid a B-spline adds h^2 f'' / 6 to a cubic.
  for (const auto& [kind, end, slope] :
       {std::tuple{Interpolation::cubic, 3.0, 11.0}, {Interpolation::bspline, 2.5, 5.75 + 0.25}}) {
    const auto table = tabulate(even, cubic, kind);
    const D found = table.view(of::Cpu{}).slope(D::variable(end, 0))[0];
    EXPECT_NEAR(found.value, slope, 1e-12);
    EXPECT_NEAR(found.grad[0], 6 * end - 6, 1e-11);
  }
  // The line from (0, 1) to (b, 5) changes with b by -4 x / b^2, and the value beyond it not at all.
  const of::Table<D, 1> line(std::vector{D(0), D::variable(2, 0)}, std::vector{1.0, 5.0},
                             Interpolation::linear);
  EXPECT_EQ(line.view(of::Cpu{})(D(2))[0].grad[0], -2);
  EXPECT_EQ(line.view(of::Cpu{})(D(3))[0].grad[0], 0);
}

using D = of::Dual<double, 1>;

TEST(Table, SlopesAndLogarithmicAxes) {
  const auto table = tabulate(uneven, cubic, Interpolation::cubic);
  const D slope = table.view(of::Cpu{}).slope(D::variable(1.5, 0))[0];
  EXPECT_NEAR(slope.value, 2 - 9 + 6.75, 1e-12);
  EXPECT_NEAR(slope.grad[0], -6 + 9, 1e-11);
  EXPECT_EQ(table.view(of::Cpu{}).slope(4)[0], 0);

  const of::Table<double, 1, of::Log::x | of::Log::values> power({1e-3, 1, 1e6}, {3e6, 3, 3e-12},
                                                                 Interpolation::linear);
  EXPECT_NEAR(power.view(of::Cpu{})(50)[0] * 2500, 3, 1e-13);
  EXPECT_NEAR(power.view(of::Cpu{}).slope(0.5)[0], -48, 1e-12);
  EXPECT_NEAR(power.view(of::Cpu{})(-1)[0], 3e6, 1e-7);
  EXPECT_EQ(power.view(of::Cpu{}).slope(0)[0], 0);
}

TEST(Table, DerivativesByTheAbscissaeAgreeWithDifferences) {
  const std::vector<double> x = {0.5, 1, 1.7, 2, 3.5, 4};
  const std::vector<double> y = {1, 1.4, 3, 3.3, 2, 1.2};
  const std::vector<double> direction = {0.3, -1, 2, 0.5, 1, -2};
  const auto moved = [&](auto by) {
    std::vector<decltype(by)> grid;
    grid.reserve(x.size());
    for (std::size_t i = 0; i < x.size(); ++i) grid.push_back(x[i] + by * direction[i]);
    return grid;
  };
  for (const auto kind :
       {Interpolation::linear, Interpolation::cubic, Interpolation::bspline, Interpolation::monotone}) {
    const of::Table<D, 1, of::Log::x> table(moved(D::variable(0, 0)), y, kind);
    const of::Table<double, 1, of::Log::x> above(moved(1e-6), y, kind);
    const of::Table<double, 1, of::Log::x> below(moved(-1e-6), y, kind);
    for (const double where : {0.1, 0.7, 1.2, 1.9, 3.0, 3.9, 7.0}) {
      EXPECT_NEAR(table.view(of::Cpu{})(D(where))[0].grad[0],
                  (above.view(of::Cpu{})(where)[0] - below.view(of::Cpu{})(where)[0]) / 2e-6, 1e-7);
    }
  }
}

template <class T>
void check_lanes_of_a_bank() {
  using V = of::detail::Pack<T, 2>;
  std::mt19937 random(3);
  std::uniform_real_distribution<double> uniform;
  std::vector<std::vector<T>> grids(5);
  std::vector<of::Table<T, 2>> tables;
  for (std::size_t m = 0; m < grids.size(); ++m) {
    std::vector<of::Vec<T, 2>> rows;
    for (std::size_t i = 0; i < 2 + 300 * m; ++i) {
      const auto k = static_cast<double>(i);
      grids[m].push_back(static_cast<T>(m == 1   ? 0.1 * k - 7
                                        : m == 2 ? std::pow(1.05, k)
                                                 : k + 0.9 * uniform(random)));
      rows.emplace_back(k, m);
    }
    tables.emplace_back(grids[m], rows, Interpolation::linear);
  }
  const of::TableBank bank(tables);
  for (int round = 0; round < 2000; ++round) {
    V member;
    V x;
    V expected;
    for (int lane = 0; lane < V::lanes; ++lane) {
      const std::vector<T>& grid = grids[random() % grids.size()];
      const std::size_t i = random() % (grid.size() - 1);
      const T at =
          round % 2 == 0 ? grid[i] : grid[i] + static_cast<T>(uniform(random)) * (grid[i + 1] - grid[i]);
      member.set(lane, static_cast<T>(&grid - grids.data()));
      x.set(lane, at);
      expected.set(lane, static_cast<T>(i) + (at - grid[i]) / (grid[i + 1] - grid[i]));
    }
    const auto row = bank.view(of::Cpu{})(member, x);
    for (int lane = 0; lane < V::lanes; ++lane) {
      // A row gives its entry exactly.
      ASSERT_NEAR(row[0].get(lane), expected.get(lane), round % 2 * 2048 * std::numeric_limits<T>::epsilon());
      ASSERT_EQ(row[1].get(lane), member.get(lane));
    }
  }
  for (const double absent : {-0.5, 5.0, 1e300, double{NAN}})
    EXPECT_TRUE(std::isnan(bank.view(of::Cpu{})(absent, 1)[0]));
}

TEST(Table, EachLaneReadsItsOwnMemberOfABank) {
  check_lanes_of_a_bank<float>();
  check_lanes_of_a_bank<double>();
  EXPECT_TRUE(
      mentions(refusal([] { return of::TableBank(std::vector<of::Table<double, 1>>{}); }), "was given 0"));
}

TEST(Table, TwoDimensionsAreExactOnProductsOfPolynomials) {
  const auto make = [](auto f, Interpolation kind) {
    std::vector<of::Vec<double, 2>> rows;
    for (const double x : uneven) {
      for (const double y : even) rows.emplace_back(f(x, y), x - y);
    }
    return of::Table2d<double, 2>(uneven, even, rows, kind);
  };
  const auto bicubic = [](auto x, auto y) { return cubic(0.5) + x * x * x * (y - 2) * y * y + x * y; };
  const auto bilinear = [](auto x, auto y) { return (1 + 2 * x) * (3 - y); };
  const auto smooth = make(bicubic, Interpolation::cubic);
  const auto flat = make(bilinear, Interpolation::linear);
  using Both = of::Dual<double, 2>;
  for (int n = 0; n < 100; ++n) {
    const Both x = Both::variable(n / 25.0 - 0.47, 0);
    const Both y = Both::variable(n * 37 % 100 / 25.0 - 0.47, 1);
    const Both found[] = {smooth.view(of::Cpu{})(x, y)[0], flat.view(of::Cpu{})(x, y)[0],
                          flat.view(of::Cpu{})(x, y)[1]};
    const Both u = of::clamp(x, 0, 3);
    const Both v = of::clamp(y, 0, 3);
    const Both exact[] = {bicubic(u, v), bilinear(u, v), u - v};
    for (int k = 0; k < 9; ++k)
      EXPECT_NEAR(of::detail::dual_part(found[k / 3], k % 3), of::detail::dual_part(exact[k / 3], k % 3),
                  1e-10);
  }
  EXPECT_TRUE(std::isnan(flat.view(of::Cpu{})(1, NAN)[0]));
  const of::Table2d<double, 1, of::Log::y | of::Log::values> law({0, 1}, {1, 100}, {1, 1e4, 8, 8e4},
                                                                 Interpolation::linear);
  EXPECT_NEAR(law.view(of::Cpu{})(1 / 3.0, 7)[0], 98, 1e-12);
  EXPECT_TRUE(
      mentions(refusal([&] { return make(bilinear, Interpolation::monotone); }), "cannot be monotone"));
  EXPECT_TRUE(mentions(
      refusal([] { return of::Table2d<double, 1>({0, 1}, {0, 1}, {1, 2, 3}, Interpolation::linear); }),
      "2 by 2 abscissae and 3 rows"));
}

}  // namespace table_test
