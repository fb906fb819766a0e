#include <cvode/cvode.h>
#include <nvector/nvector_serial.h>
#include <sunlinsol/sunlinsol_dense.h>
#include <sunmatrix/sunmatrix_dense.h>

#include <array>
#include <boost/numeric/odeint/stepper/generation/generation_controlled_runge_kutta.hpp>
#include <boost/numeric/odeint/stepper/generation/generation_dense_output_runge_kutta.hpp>
#include <boost/numeric/odeint/stepper/generation/generation_runge_kutta_dopri5.hpp>
#include <memory>

#include "benchmarks/contest.hpp"
#include "benchmarks/jacobians.hpp"
#include "problems/cosmology.hpp"

namespace {

using namespace contest;
using namespace problems;

/// BDF with a dense solver, set up once and restarted for each trajectory. `differentiate(t, y, p, set)`
/// gives the Jacobian.
template <int N, class F, class Differentiate>
class Cvode {
 public:
  Cvode(F f, Differentiate differentiate) : f_(f), differentiate_(differentiate) {
    SUNContext_Create({}, &context_);
    y_ = N_VNew_Serial(N, context_);
    matrix_ = SUNDenseMatrix(N, N, context_);
    solver_ = SUNLinSol_Dense(y_, matrix_, context_);
    memory_ = CVodeCreate(CV_BDF, context_);
    N_VConst(0, y_);
    CVodeInit(memory_, &rhs, 0, y_);
    CVodeSetUserData(memory_, this);
    CVodeSetLinearSolver(memory_, solver_, matrix_);
    CVodeSetJacFn(memory_, &derivative);
    CVodeSetMaxNumSteps(memory_, 100000);
  }
  Cvode(const Cvode&) = delete;
  Cvode& operator=(const Cvode&) = delete;
  ~Cvode() {
    CVodeFree(&memory_);
    SUNLinSolFree(solver_);
    SUNMatDestroy(matrix_);
    N_VDestroy(y_);
    SUNContext_Free(&context_);
  }

  void start(const odefuse::Ivp<double, N, 1>& ivp, double rtol, double atol) {
    std::copy(ivp.y0.begin(), ivp.y0.end(), NV_DATA_S(y_));
    p_ = ivp.p;
    CVodeReInit(memory_, ivp.t0, y_);
    CVodeSStolerances(memory_, rtol, atol);
  }

  std::array<double, N> advance_to(double t) {
    double reached = 0;
    std::array<double, N> y;
    y.fill(NAN);
    if (CVode(memory_, t, y_, &reached, CV_NORMAL) >= 0) std::copy_n(NV_DATA_S(y_), N, y.begin());
    return y;
  }

 private:
  static int rhs(double t, N_Vector y, N_Vector dy, void* data) {
    const auto& self = *static_cast<const Cvode*>(data);
    double* out = NV_DATA_S(dy);
    self.f_(t, NV_DATA_S(y), self.p_, out);
    return 0;
  }

  static int derivative(double t, N_Vector y, N_Vector /*f*/, SUNMatrix matrix, void* data, N_Vector /*a*/,
                        N_Vector /*b*/, N_Vector /*c*/) {
    const auto& self = *static_cast<const Cvode*>(data);
    self.differentiate_(t, NV_DATA_S(y), self.p_[0],
                        [&](int i, int j, double value) { SM_ELEMENT_D(matrix, i, j) = value; });
    return 0;
  }

  F f_;
  Differentiate differentiate_;
  odefuse::Vec<double, 1> p_{};
  SUNContext context_ = nullptr;
  N_Vector y_ = nullptr;
  SUNMatrix matrix_ = nullptr;
  SUNLinearSolver solver_ = nullptr;
  void* memory_ = nullptr;
};

template <int N, class F, class Differentiate>
auto make_cvode(F f, Differentiate differentiate) {
  return std::make_shared<Cvode<N, F, Differentiate>>(f, differentiate);
}

template <class Problem>
void enter_cvode() {
  const auto cvode = make_cvode<Problem::states>(
      Problem{}, [](double /*t*/, const double* y, double p, auto set) { jacobian(Problem{}, y, p, set); });
  enter_serial(Problem::name, "CVODE.BDF", 32, [=](double s, double rtol) {
    cvode->start(Problem::ivp(s), rtol, 1e-4 * rtol);
    return cvode->advance_to(Problem::ivp(s).t1);
  });
}

/// CVODE to the cutoff, and then odeint's Dormand-Prince with dense output.
void enter_boltzmann() {
  namespace odeint = boost::numeric::odeint;
  using namespace boltzmann;
  using State = std::array<double, states>;
  const Cosmology cosmology;
  const Equations f = cosmology.equations();
  const auto cvode = make_cvode<states>(
      f, [f](double t, const double* y, double p, auto set) { jacobian_by_duals<states>(f, t, y, p, set); });
  const auto solve = [=](const std::vector<double>& k, const std::vector<double>& times, double rtol) {
    std::vector<State> saved;
    saved.reserve(k.size() * times.size());
    for (const Mode<>& mode : cosmology.modes(k)) {
      const double cutoff = cosmology.cutoff()(mode);
      auto time = times.begin();
      cvode->start(mode, rtol, rtol / 1000);
      while (*time < cutoff) saved.push_back(cvode->advance_to(*time++));
      auto stepper = odeint::make_dense_output(rtol / 1000, rtol, odeint::runge_kutta_dopri5<State>{});
      stepper.initialize(cvode->advance_to(cutoff), cutoff, 0.01);
      for (; time != times.end(); ++time) {
        while (stepper.current_time() <= *time)
          stepper.do_step([&](const State& y, State& dy, double t) { f(t, y, mode.p, dy); });
        stepper.calc_state(*time, saved.emplace_back());
      }
    }
    return saved;
  };
  const auto error = [=, reference = Reference{}](double rtol) {
    const auto saved = solve(reference.wavenumbers(), reference.times, rtol);
    return reference.error(
        [&](std::size_t i, std::size_t j, int c) { return saved[i * reference.times.size() + j][c]; });
  };
  enter({"boltzmann", "CVODE+odeint.BDF+DormandPrince", error,
         [=](double rtol) {
           return static_cast<std::int64_t>(solve(wavenumbers(), save_times(), rtol).size() /
                                            save_times().size());
         }},
        {"2e-3"});
}

const Registration registration([] {
  enter_cvode<Robertson>();
  enter_cvode<Hires>();
  enter_cvode<Pollu>();
  enter_boltzmann();
});

}  // namespace
