// The search in a list of declared times.
#include <algorithm>
#include <vector>

#include "odefuse/state/time.hpp"
#include "tests/support/backends.hpp"

namespace time_list_test {

TEST(TimeList, CountsTheTimesBelowHoweverTheyAreSpaced) {
  std::vector<std::vector<double>> lists(5);
  for (int n = 0; n < 40; ++n) {
    lists[0].push_back(0.1 * n - 1);
    lists[1].push_back(n + 0.49 * std::sin(n * n));
    lists[2].push_back(std::pow(1.3, n));
    lists[3].push_back(std::floor(n / 3.0));
    lists[4].push_back(n < 39 ? n : std::numeric_limits<double>::infinity());
  }
  for (const auto& times : lists) {
    const of::detail::TimeList<double> list{times.data(), static_cast<std::int32_t>(times.size())};
    for (const double time : times) {
      for (const double t :
           {time, std::nextafter(time, -1e9), std::nextafter(time, 1e9), time + 0.05, time - 0.5})
        EXPECT_EQ(list.below(t), std::ranges::lower_bound(times, t) - times.begin()) << t;
    }
  }
}

}  // namespace time_list_test
