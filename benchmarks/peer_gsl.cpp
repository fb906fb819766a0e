#include <gsl/gsl_errno.h>
#include <gsl/gsl_odeiv2.h>

#include <memory>

#include "benchmarks/contest.hpp"
#include "benchmarks/jacobians.hpp"

namespace {

using namespace contest;
using namespace problems;

template <class Problem, bool Stiff = true>
void enter_gsl(const gsl_odeiv2_step_type* method, double first_step) {
  static constexpr std::size_t n = Problem::states;
  using Parameters = odefuse::Vec<double, 1>;
  enter_serial<Problem>(std::string("GSL.") + method->name, Stiff ? 32 : 512, [=](double s, double rtol) {
    auto ivp = Problem::ivp(s);
    gsl_odeiv2_system system{[](double t, const double* y, double* dy, void* p) {
                               Problem{}(t, y, *static_cast<Parameters*>(p), dy);
                               return int{GSL_SUCCESS};
                             },
                             nullptr, n, &ivp.p};
    if constexpr (Stiff) {
      system.jacobian = [](double /*t*/, const double* y, double* matrix, double* dfdt, void* p) {
        std::fill_n(matrix, n * n, 0);
        std::fill_n(dfdt, n, 0);
        jacobian(Problem{}, y, (*static_cast<Parameters*>(p))[0],
                 [&](int i, int j, double value) { matrix[i * n + j] = value; });
        return int{GSL_SUCCESS};
      };
    }
    gsl_odeiv2_driver* driver = gsl_odeiv2_driver_alloc_y_new(&system, method, first_step, 1e-4 * rtol, rtol);
    gsl_odeiv2_driver_set_nmax(driver, 100000);
    if (gsl_odeiv2_driver_apply(driver, &ivp.t0, ivp.t1, ivp.y0.data()) != GSL_SUCCESS) ivp.y0[0] = NAN;
    gsl_odeiv2_driver_free(driver);
    return ivp.y0;
  });
}

const Registration registration([] {
  gsl_set_error_handler_off();
  for (const auto* method : {gsl_odeiv2_step_rkck, gsl_odeiv2_step_rk8pd})
    enter_gsl<Lorenz, false>(method, 0.01);
  for (const auto* method : {gsl_odeiv2_step_msbdf, gsl_odeiv2_step_bsimp}) {
    enter_gsl<Robertson>(method, 1e-4);
    enter_gsl<Hires>(method, 1e-3);
    enter_gsl<Pollu>(method, 1e-5);
  }
});

}  // namespace
