// Interpolation against closed forms, and table files as people save them.
#include <clocale>
#include <filesystem>
#include <fstream>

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
  EXPECT_TRUE(
      mentions(with({0, 1e-15, 2e-15, 4e-15}, {0, 1, 0, 3}, Interpolation::cubic), "rescale the abscissa"));
  EXPECT_TRUE(
      mentions(with({0, 1e18, 2e18, 4e18}, {0, 1, 0, 3}, Interpolation::cubic), "rescale the abscissa"));
}

of::Table<double, 2> parse(std::string_view text) {
  return of::detail::parse_table<double, 2>("rates.csv", text, Interpolation::linear);
}

std::string utf16(std::string_view text, bool big_endian, bool marked) {
  std::string wide = !marked ? "" : big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char c : text) wide += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return wide;
}

TEST(TableFile, EveryWayOfSavingGivesTheSameRows) {
  const std::string clean = "x,a,b\n0.5,-1.25,0.001\n1,2,3\n";
  const std::vector<std::string> files = {
      clean,
      "0.5,-1.25,0.001\n1,2,3",
      "x;a;b\r\n0.5;-1.25;1e-3\r\n1;2;3\r\n",
      "0,5;-1,25;0,001\r1;2;3\r",
      "x\ta b\tc\n0,5\t-1,25\t1,0E-3\n1\t2\t3\n",
      "  0,5   -1,25 0,001\n\n  1 2   3  \n",
      " 5.0D-01 -1.25d0\t1.0-003\n +1. 2 3\n",
      "\"x\",\"a, in m\",\"b\"\n\"0,5\",\"-1,25\",\"0,001\"\n\"1\",\"2\",\"3\"\n",
      "Rates of 2024, run 7\n\n# comment\n% another\n! and one\n// more\nx, a, b\ns, m, kg\n.5, -1.25, 1e-3 "
      "# first\n,,\n1, 2, 3,\n\x1a",
      "\xef\xbb\xbf"
      "0.5,\xe2\x88\x92"
      "1.25,\xc2\xa0"
      "0.001\n1,2,3\n",
      "sep=;\n;temp \xb0;a;b\n;1;2;3\n;0.5;-1.25;0.001\n",
      "2024 results\n| 0.5 | -1.25 | 0.001 |\n| 1 | 2 | 3 |\n",
      utf16(clean, false, true),
      utf16(clean, true, true),
      utf16(clean, false, false),
  };
  for (const std::string& file : files) {
    SCOPED_TRACE(file);
    const auto table = parse(file);
    EXPECT_EQ(table.view(of::Cpu{})(0.5), (of::Vec{-1.25, 0.001}));
    EXPECT_EQ(table.view(of::Cpu{})(0.75)[0], 0.375);
  }
}

TEST(TableFile, FaultsNameTheFileTheLineAndTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"x,a,b\n0,1,2\n1,2\n2,3,4\n",
       "rates.csv, line 3: expected 3 numbers (the abscissa and 2 more), and found 2"},
      {"0,1\n1,2,3\n2,3,4\n", "line 1: expected 3 numbers"},
      {"0,1,2,3\n1,2,3,4\n", "line 1: expected 3 numbers (the abscissa and 2 more), and found 4"},
      {"0,1,2\r\n\r\n1,nan,3\r\n", "line 3: column 2 is nan; entries must be finite"},
      {"0,1,2\n1,1e999,3\n", "line 2: column 2 is 1e999"},
      {"0,1,2\n1,,3\n", "line 2: column 2 is \"\", which is not a number"},
      {"0,1,2\n#N/A,2,3\n2,3,4\n", "line 2: column 1 is \"#N/A\""},
      {"0,1,2\n1,2,5%\n", "line 2: column 3 is \"5%\""},
      {"x,a,b\nO.5,1,2\n1,2,3\n2,3,4\n", "line 2: column 1 is \"O.5\""},
      {"0;1;2\n1,2,3\n2,3,4\n", "line "},
      {"0,1,2\n1,2,3\n1,2,4\n", "line 3: the abscissa 1 is repeated"},
      {"0,1,2\n2,2,3\n1,2,4\n", "line 3: the abscissa 1 follows 2"},
      {"0;1,234;2\n1;2,500;3\n", "line 1: the comma in 1,234 is ambiguous"},
      {"0;1,5;2\n1;2.5;3\n", "line "},
      {"0,1,2\n1,2,3\nTotal,3,5\n", "line 3: column 1 is \"Total\""},
      {"", "rates.csv: no line has 3 numbers"},
      {"0,1,2\n", "rates.csv: a table with this interpolation needs at least 2 rows, and has 1"},
  };
  for (const auto& fault : cases)
    EXPECT_TRUE(mentions(refusal([&] { return parse(fault.first); }), fault.second));
}

TEST(TableFile, IsReadFromAPathInAnyLocale) {
  const std::filesystem::path path = testing::TempDir() + "odefuse_table_" + std::to_string(getpid());
  std::ofstream(path) << "0.5 1.5\n1.5 2.5\n";
  struct Comma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
  };
  const std::locale before = std::locale::global(std::locale(std::locale::classic(), new Comma));
  std::setlocale(LC_ALL, "de_DE.UTF-8");  // where it is installed
  EXPECT_EQ(at(of::read_table<double, 1>(path, Interpolation::linear), 1), 2);
  std::locale::global(before);

  std::filesystem::resize_file(path, of::detail::max_table_file_bytes + 1);
  EXPECT_TRUE(mentions(refusal([&] { return of::read_table<double, 1>(path, Interpolation::linear); }),
                       "over the limit"));
  std::filesystem::remove(path);
  EXPECT_TRUE(mentions(refusal([&] { return of::read_table<double, 1>(path, Interpolation::linear); }),
                       "cannot open " + path.string()));
  EXPECT_TRUE(mentions(refusal([] { return of::read_table<double, 1>(".", Interpolation::linear); }),
                       "Is a directory"));
}

}  // namespace table_test
