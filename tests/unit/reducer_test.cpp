// Reducers on their own. tests/backend/scale_test.cpp has them in a solve.
#include "odefuse/results/reducers.hpp"

#include "tests/support/backends.hpp"

namespace reducer_test {

TEST(Histogram, NanIsNeitherBelowNorAbove) {
  of::Histogram<2> histogram(0, 0, 1);
  for (const double x : {-1.0, 0.25, double{NAN}, double{INFINITY}}) histogram.add(of::Vec{x});
  histogram.merge(of::Histogram(histogram));
  EXPECT_EQ(histogram.below(), 2);
  EXPECT_EQ(histogram.count(0), 2);
  EXPECT_EQ(histogram.above(), 2);
  EXPECT_EQ(histogram.nans(), 2);
}

TEST(Histogram, EachIntegerHasItsOwnBin) {
  of::Histogram<100> histogram(0, 0, 100);
  for (int n = 0; n < 100; ++n) histogram.add(of::Vec<double, 1>(n));
  for (int bin = 0; bin < 100; ++bin) EXPECT_EQ(histogram.count(bin), 1) << bin;
}

TEST(Histogram, BinRunsFromItsEdgeToJustBelowTheNext) {
  for (const auto& [low, high] : {std::pair{0.0, 1.0}, {-0.7, 0.1}, {1e9, 1e9 + 1e-3}, {-8e307, 8e307}}) {
    of::Histogram<100> histogram(0, low, high);
    EXPECT_EQ(histogram.edge(100), high);
    for (int bin = 0; bin < 100; ++bin) {
      histogram.add(of::Vec{histogram.edge(bin)});
      EXPECT_EQ(histogram.count(bin), 1) << low << ' ' << bin;
      histogram.add(of::Vec{std::nextafter(histogram.edge(bin + 1), low)});
      EXPECT_EQ(histogram.count(bin), 2) << low << ' ' << bin;
    }
  }
}

TEST(Histogram, OtherBinsAreNotMerged) {
  of::Histogram<2> histogram(0, 0, 1);
  for (const of::Histogram<2>& other : {of::Histogram<2>(1, 0, 1), {0, -1, 1}, {0, 0, 2}})
    EXPECT_TRUE(mentions(refusal([&] { histogram.merge(other); }), "the same component and bounds"));
}

}  // namespace reducer_test
