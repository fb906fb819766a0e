// The sum that makes a gradient by entries independent of the order of trajectories.
#include <random>

#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"

namespace ordered_sum_test {

TEST(OrderedSum, HasOneResultInAnyOrderAndKeepsWhatCancellationLeaves) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed, cert-msc51-cpp)
  std::vector<double> terms = {0.375, 5e-324};
  for (int n = 0; n < 500; ++n) {
    const double x = std::ldexp(static_cast<double>(random() >> 11), static_cast<int>(random() % 200) - 200);
    terms.insert(terms.end(), {x, -x});
  }
  for (int round = 0; round < 5; ++round) {
    std::ranges::shuffle(terms, random);
    of::detail::OrderedSum sum;
    for (const double x : terms) sum.add(x);
    EXPECT_EQ(sum.value(), 0.375);
    std::vector<of::detail::OwnSum> shares(3);
    for (const double x : terms) shares[random() % 3].add(x);
    of::detail::OrderedSum joined;
    for (const auto& share : shares) joined.add(share);
    EXPECT_EQ(joined.value(), 0.375);
    shares[0].add(NAN);
    joined.add(shares[0]);
    EXPECT_TRUE(std::isnan(joined.value()));
    sum.add(INFINITY);
    sum.add(1);
    EXPECT_TRUE(std::isnan(sum.value()));
  }
}

TEST(OrderedSum, DropsTheSameDigitsInAnyOrderAndAnyShares) {
  std::mt19937_64 random(2);
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (int highest = -1000; highest < 1020; highest += 37) {
    // The largest terms cancel, so every digit that is dropped shows.
    std::vector<double> terms = {std::ldexp(1, highest), -std::ldexp(1, highest)};
    long double exact = 0;
    for (int n = 0; n < 40; ++n)
      exact += terms.emplace_back(std::ldexp(uniform(random), highest - 40 - 3 * n));
    of::detail::OrderedSum sum;
    for (const double x : terms) sum.add(x);
    EXPECT_NEAR(sum.value(), static_cast<double>(exact), std::ldexp(40, highest - 66)) << highest;
    std::ranges::shuffle(terms, random);
    std::vector<of::detail::OwnSum> shares(3);
    for (const double x : terms) shares[random() % 3].add(x);
    of::detail::OrderedSum joined;
    for (const auto& share : shares) joined.add(share);
    EXPECT_EQ(joined.value(), sum.value()) << highest;
  }
}

TEST(OrderedSum, KeepsEveryBitOfOneTermOfAnyMagnitude) {
  for (int exponent = -1074; exponent < 1024; ++exponent) {
    const double x = std::ldexp(exponent % 2 == 0 ? std::nextafter(2.0, 0.0) : -4.0 / 3, exponent);
    of::detail::OrderedSum sum;
    sum.add(x);
    ASSERT_EQ(sum.value(), x);
  }
}

}  // namespace ordered_sum_test
