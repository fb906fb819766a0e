// Worker threads. Also run under ThreadSanitizer.
#include <sched.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"

namespace {

using Ivp = of::Ivp<double, 1, 1>;

struct Decay {
  of::TableView<double, 1> rate;
  void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    if (p[0] < 0) throw std::domain_error("negative rate");
    dy[0] = -p[0] * rate(t)[0] * y[0];
  }
};

const of::Table<double, 1> ones(std::vector{0, 1}, std::vector{1, 1}, of::Interpolation::linear);

template <class... Options>
auto solve(const std::function<Ivp(std::uint64_t)>& make, const Options&... options) {
  return of::ensemble_solve(Decay{ones.view(of::Cpu{})}, of::generate(2000, make),
                            of::switch_at(of::Kvaerno3{}, 0.1, of::Tsit5{}), options...);
}

Ivp sweep(std::uint64_t i) { return {0, 1, {1}, {static_cast<double>(i) / 1000}}; }

TEST(Threads, ExceptionOnAWorkerReachesTheCaller) {
  for (const std::uint64_t bad : {0, 1000, 1999}) {
    const auto make = [&](std::uint64_t i) { return Ivp{0, 1, {1}, {i == bad ? -1 : 1}}; };
    EXPECT_EQ(refusal<std::domain_error>([&] { return solve(make, of::Cpu{.threads = 4}); }),
              "negative rate");
  }
  EXPECT_TRUE(mentions(refusal([] { return solve(sweep, of::Cpu{.threads = -2}); }), "threads = -2"));
}

TEST(Threads, ConcurrentCallsGiveTheBitsOfOneThread) {
  const auto expected = solve(sweep, of::Cpu{.threads = 1});
  EXPECT_TRUE(near(expected.y(1000, 0)[0], std::exp(-1.0), 1e-6));
  std::vector<std::thread> callers;
  for (int threads = 1; threads <= 4; ++threads) {
    callers.emplace_back([&, threads] {
      const auto r = solve(sweep, of::Cpu{.threads = threads});
      EXPECT_TRUE(same_bits(r.values().data(), expected.values().data(), r.size()));
    });
  }
  for (std::thread& caller : callers) caller.join();
}

TEST(Threads, DefaultCountFollowsTheAffinity) {
  cpu_set_t before;
  cpu_set_t one;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  std::mutex mutex;
  std::set<std::thread::id> workers;
  EXPECT_TRUE(solve([&](std::uint64_t i) {
                const std::lock_guard lock(mutex);
                workers.insert(std::this_thread::get_id());
                return sweep(i);
              }).ok());
  EXPECT_EQ(workers.size(), 1);
  EXPECT_EQ(of::detail::usable_cores(), 1);
  sched_setaffinity(0, sizeof before, &before);
}

TEST(Threads, ProgressIsReportedInOrderAndByOneThreadAtATime) {
  std::vector<std::uint64_t> done;
  EXPECT_TRUE(solve(sweep, of::Cpu{.threads = 4},
                    of::on_progress([&](const of::Progress& now) { done.push_back(now.done); }, 0))
                  .ok());
  EXPECT_GT(done.size(), 10);
  EXPECT_TRUE(std::is_sorted(done.begin(), done.end()));
  EXPECT_EQ(done.back(), 2000);
}

/// Holds up each thread that arrives until a second one has, or for ten seconds.
class Meeting {
 public:
  void arrive() {
    std::unique_lock lock(mutex_);
    threads_.insert(gettid());
    met_.notify_all();
    met_.wait_until(lock, deadline_, [&] { return threads_.size() > 1; });
  }
  const std::set<pid_t>& threads() const { return threads_; }

 private:
  std::mutex mutex_;
  std::condition_variable met_;
  std::set<pid_t> threads_;
  std::chrono::steady_clock::time_point deadline_ =
      std::chrono::steady_clock::now() + std::chrono::seconds(10);
};

struct MeetingMoments : of::Moments<1> {
  Meeting* meeting;
  void add(const of::Vec<double, 1>& value) {
    meeting->arrive();
    Moments::add(value);
  }
};

TEST(Threads, ReductionFoldsOnSeveralThreads) {
  Meeting meeting;
  const auto r = of::ensemble_reduce(Decay{ones.view(of::Cpu{})}, of::generate(2000, sweep), of::Tsit5{},
                                     MeetingMoments{{}, &meeting}, of::save_at(std::vector(20, 1.0)),
                                     of::Cpu{.threads = 4});
  EXPECT_TRUE(near(r.at(19).mean()[0], std::expm1(-2.0) / std::expm1(-0.001) / 2000, 1e-6));
  EXPECT_GT(meeting.threads().size(), 1);
}

TEST(Threads, PreparedSolverKeepsItsHelperAndSurvivesAnException) {
  const auto prepared = of::prepare<Ivp>(Decay{ones.view(of::Cpu{})}, of::Tsit5{}, of::Cpu{.threads = 2});
  std::set<pid_t> threads;
  for (int call = 0; call < 3; ++call) {
    Meeting meeting;
    // By the middle of the ensemble the helper has been recruited.
    EXPECT_TRUE(prepared
                    .solve(of::generate(20000,
                                        [&](std::uint64_t i) {
                                          if (i > 9000 && i < 11000) meeting.arrive();
                                          return sweep(i % 2000);
                                        }))
                    .ok());
    threads.insert(meeting.threads().begin(), meeting.threads().end());

    std::vector<double> y(3000, 1);
    std::vector<double> p(3000, 1);
    std::vector<double> step(3000);
    std::vector<of::Status> status(3000);
    const of::Cells<double> cells{.count = 3000, .y = y, .p = p, .step = step, .status = status};
    p[1500] = -1;
    EXPECT_EQ(refusal<std::domain_error>([&] { return prepared.advance(0, 1, cells); }), "negative rate");
    EXPECT_EQ(status[1500], of::Status::not_run);
    for (int i = 0; i < 3000; ++i)
      ASSERT_TRUE(near(y[i], status[i] == of::Status::not_run ? 1 : std::exp(-1.0), 1e-6));
  }
  EXPECT_EQ(threads.size(), 2);
}

TEST(ProgressBar, ShowsRateAndTimeLeftOnATerminalOnly) {
  EXPECT_EQ(of::detail::progress_line({250, 1000, 25, false}),
            "[######..................] 250/1000  10/s  1:15 left");
  const of::detail::File file(std::tmpfile());
  EXPECT_TRUE(solve(sweep, of::progress_bar(file.get())).ok());
  EXPECT_EQ(std::ftell(file.get()), 0);
}

}  // namespace
