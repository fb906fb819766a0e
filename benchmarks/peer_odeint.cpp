#include <array>
#include <boost/numeric/ublas/storage.hpp>
#include <boost/version.hpp>
#include <memory>

#if BOOST_VERSION < 107500
// This uBLAS calls members of std::allocator that C++20 removed. Giving them back lets the peer have the same
// language standard and flags as everything else.
template <class T>
struct OldAllocator : std::allocator<T> {
  static void construct(T* place, const T& value) { *place = value; }
  static void destroy(T* /*place*/) {}
};

template <class T>
class boost::numeric::ublas::unbounded_array<T, std::allocator<T>>
    : public unbounded_array<T, OldAllocator<T>> {
 public:
  using unbounded_array<T, OldAllocator<T>>::unbounded_array;
};
#endif

#include <boost/numeric/odeint.hpp>

#include "benchmarks/contest.hpp"
#include "benchmarks/jacobians.hpp"

namespace {

namespace odeint = boost::numeric::odeint;
using namespace contest;
using namespace problems;

template <class Stepper>
void enter_lorenz(const std::string& name) {
  enter_serial<Lorenz>("odeint." + name, 1024, [](double s, double rtol) {
    std::array<double, 3> y = {1, 0, 0};
    const auto f = [p = Lorenz::ivp(s).p](const auto& x, auto& dx, double t) { Lorenz{}(t, x, p, dx); };
    odeint::integrate_adaptive(odeint::make_controlled(1e-4 * rtol, rtol, Stepper{}), f, y, 0.0, 1.0, 0.01);
    return y;
  });
}

template <class Problem>
void enter_rosenbrock(double first_step) {
  using Stepper = odeint::rosenbrock4<double>;
  verify_jacobian<Problem>();
  enter_serial<Problem>("odeint.Rosenbrock4", 32, [=](double s, double rtol) {
    const auto ivp = Problem::ivp(s);
    Stepper::state_type y(Problem::states);
    std::copy(ivp.y0.begin(), ivp.y0.end(), y.begin());
    const auto f = [&](const auto& x, auto& dx, double t) { Problem{}(t, x, ivp.p, dx); };
    const auto df = [&](const auto& x, auto& matrix, double /*t*/, auto& dfdt) {
      matrix.clear();
      dfdt.clear();
      jacobian(Problem{}, x, ivp.p[0], [&](int i, int j, double value) { matrix(i, j) = value; });
    };
    try {
      odeint::integrate_adaptive(odeint::make_controlled(1e-4 * rtol, rtol, Stepper{}), std::make_pair(f, df),
                                 y, 0.0, ivp.t1, first_step);
    } catch (const std::exception&) {
      y[0] = NAN;
    }
    return y;
  });
}

const Registration registration([] {
  using State = std::array<double, 3>;
  enter_lorenz<odeint::runge_kutta_cash_karp54<State>>("CashKarp");
  enter_lorenz<odeint::runge_kutta_dopri5<State>>("DormandPrince");
  enter_lorenz<odeint::runge_kutta_fehlberg78<State>>("Fehlberg78");
  enter_rosenbrock<Robertson>(1e-4);
  enter_rosenbrock<Hires>(1e-3);
  enter_rosenbrock<Pollu>(1e-5);
});

}  // namespace
