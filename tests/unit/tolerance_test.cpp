// The error follows the tolerance from 1e-3 to 1e-10, against SciPy's values in problems/data.
#include "odefuse/odefuse.hpp"
#include "problems/classic.hpp"
#include "problems/cosmology.hpp"
#include "problems/small.hpp"
#include "tests/support/backends.hpp"

namespace tolerance_test {

/// Steps control the local error only, so each problem has a `gain`: how much it magnifies an error on the
/// way.
template <class Error>
void expect_tracking(const char* name, double gain, Error error) {
  for (int decade = 3; decade <= 10; ++decade) {
    const double rtol = std::pow(10.0, -decade);
    const double achieved = error(rtol);
    EXPECT_LE(achieved, gain * rtol) << name << " at rtol " << rtol;
  }
}

/// The user's function stays out of line, which compiles several times faster.
template <class Problem>
struct Apart {
  template <class Time, class Y, class P, class Out>
  ODEFUSE_DETAIL_NOINLINE void operator()(const Time& t, const Y& y, const P& p, Out& dy) const {
    Problem{}(t, y, p, dy);
  }
};

template <class Problem, class Ivps, class... Methods>
void track(double gain, const Ivps& ivps, Methods... methods) {
  const auto reference = problems::read_rows(Problem::name);
  const auto with = [&](auto method) {
    expect_tracking(method.name, gain, [&](double rtol) {
      const auto r =
          of::ensemble_solve(Apart<Problem>{}, ivps, method, of::Adaptive{.rtol = rtol, .atol = 1e-4 * rtol});
      return problems::end_state_error(reference, [&](std::size_t row, int i) { return r.y(row, 0)[i]; });
    });
  };
  (with(methods), ...);
}

template <class Problem>
auto sweep() {
  return of::generate(5, [](std::uint64_t i) { return Problem::ivp(static_cast<double>(i) / 4); });
}

using namespace problems;

TEST(Tolerance, Lorenz) { track<Lorenz>(100, sweep<Lorenz>(), of::Tsit5{}, of::Vern7{}, of::Vern9{}); }
TEST(Tolerance, Robertson) {
  track<Robertson>(100, sweep<Robertson>(), of::Kvaerno3{}, of::Kvaerno5{}, of::Rodas5P{});
}
TEST(Tolerance, Hires) { track<Hires>(100, sweep<Hires>(), of::Kvaerno5{}, of::Rodas5P{}); }
TEST(Tolerance, Pollu) { track<Pollu>(100, sweep<Pollu>(), of::Kvaerno5{}, of::Rodas5P{}); }
TEST(Tolerance, VanDerPol) {
  track<VanDerPol>(100, std::vector{VanDerPol::ivp()}, of::Kvaerno5{}, of::Rodas5P{});
}
TEST(Tolerance, Pleiades) { track<Pleiades>(1e3, std::vector{Pleiades::ivp()}, of::Tsit5{}, of::Vern9{}); }

// The orbit is symmetric, so after half a period it crosses the axis at a right angle, on the far side of the
// Earth.
TEST(Tolerance, Arenstorf) {
  auto half = Arenstorf::ivp();
  half.t1 /= 2;
  const auto with = [&](auto method) {
    expect_tracking(method.name, 1e3, [&](double rtol) {
      const auto y =
          of::solve(Apart<Arenstorf>{}, half, method, of::Adaptive{.rtol = rtol, .atol = 1e-4 * rtol}).y(0);
      return y[0] < -1 ? std::hypot(y[1], y[2]) : 1e9;
    });
  };
  with(of::Tsit5{});
  with(of::Vern7{});
}

TEST(Tolerance, Boltzmann) {
  const boltzmann::Cosmology cosmology;
  const boltzmann::Reference reference;
  const auto with = [&](const char* name, auto solver) {
    expect_tracking(name, 300, [&](double rtol) {
      const auto r =
          of::ensemble_solve(cosmology.equations(), cosmology.modes(reference.wavenumbers()), solver,
                             of::Adaptive{.rtol = rtol, .atol = rtol / 1000}, of::save_at(reference.times));
      return reference.error([&](std::size_t i, std::size_t j, int c) { return r.y(i, j)[c]; });
    });
  };
  with("switch_at", of::switch_at(of::Kvaerno5{}, cosmology.cutoff(), of::Tsit5{}));
  with("auto_switch", of::auto_switch(of::Tsit5{}, of::Rodas5P{}));
}

}  // namespace tolerance_test
