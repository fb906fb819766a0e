#include <cvode/cvode.h>
#include <nvector/nvector_serial.h>
#include <sunlinsol/sunlinsol_dense.h>
#include <sunlinsol/sunlinsol_klu.h>
#include <sunmatrix/sunmatrix_dense.h>
#include <sunmatrix/sunmatrix_sparse.h>

#include <array>
#include <boost/numeric/odeint/stepper/generation/generation_controlled_runge_kutta.hpp>
#include <boost/numeric/odeint/stepper/generation/generation_dense_output_runge_kutta.hpp>
#include <boost/numeric/odeint/stepper/generation/generation_runge_kutta_dopri5.hpp>
#include <large_problems.hpp>
#include <memory>
#include <numeric>

#include "benchmarks/contest.hpp"
#include "benchmarks/jacobians.hpp"
#include "problems/cosmology.hpp"

namespace {

using namespace contest;
using namespace problems;

enum class Solver : std::uint8_t { dense, klu };

/// BDF, set up once and restarted for each trajectory. `differentiate(t, y, p, set)` gives the Jacobian's
/// entries, always in one order. If it is `nullptr`, CVODE takes differences.
template <int N, class F, class Differentiate>
class Cvode {
 public:
  Cvode(F f, Differentiate differentiate, Solver kind) : f_(f), differentiate_(differentiate) {
    SUNContext_Create({}, &context_);
    y_ = N_VNew_Serial(N, context_);
    if (kind == Solver::klu) {
      if constexpr (exact) find_pattern();
      matrix_ = SUNSparseMatrix(N, N, static_cast<sunindextype>(rows_.size()), CSC_MAT, context_);
      solver_ = SUNLinSol_KLU(y_, matrix_, context_);
      SUNLinSol_KLUSetOrdering(solver_, 0);  // AMD, which fills in far less here than the default
    } else {
      matrix_ = SUNDenseMatrix(N, N, context_);
      solver_ = SUNLinSol_Dense(y_, matrix_, context_);
    }
    memory_ = CVodeCreate(CV_BDF, context_);
    N_VConst(0, y_);
    CVodeInit(memory_, &rhs, 0, y_);
    CVodeSetUserData(memory_, this);
    CVodeSetLinearSolver(memory_, solver_, matrix_);
    if constexpr (exact) CVodeSetJacFn(memory_, &derivative);
    CVodeSetMaxNumSteps(memory_, 100000);
    CVodeSetMaxErrTestFails(memory_, 30);  // With the default of 7, some Boltzmann modes fail at their start.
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
  static constexpr bool exact = !std::is_null_pointer_v<Differentiate>;

  /// By columns, and with the diagonal, so that CVODE need not make room for it.
  void find_pattern() {
    const std::vector<double> y(N, 1);
    std::vector<int> given;
    differentiate_(-1.0, y.data(), 1.0, [&](int i, int j, double /*value*/) { given.push_back(j * N + i); });
    std::vector<int> all = given;
    for (int i = 0; i < N; ++i) all.push_back(i * N + i);
    std::ranges::sort(all);
    all.erase(std::unique(all.begin(), all.end()), all.end());
    for (const int entry : given) places_.push_back(std::ranges::lower_bound(all, entry) - all.begin());
    for (const int entry : all) rows_.push_back(entry % N);
    for (int j = 0; j <= N; ++j) starts_.push_back(std::ranges::lower_bound(all, j * N) - all.begin());
  }

  static int rhs(double t, N_Vector y, N_Vector dy, void* data) {
    const auto& self = *static_cast<const Cvode*>(data);
    auto& slopes = *reinterpret_cast<odefuse::Vec<double, N>*>(NV_DATA_S(dy));
    self.f_(t, NV_DATA_S(y), self.p_, slopes);
    return 0;
  }

  static int derivative(double t, N_Vector y, N_Vector /*f*/, SUNMatrix matrix, void* data, N_Vector /*a*/,
                        N_Vector /*b*/, N_Vector /*c*/) {
    const auto& self = *static_cast<const Cvode*>(data);
    if (self.places_.empty()) {
      self.differentiate_(t, NV_DATA_S(y), self.p_[0],
                          [&](int i, int j, double value) { SM_ELEMENT_D(matrix, i, j) = value; });
    } else {
      std::ranges::copy(self.rows_, SM_INDEXVALS_S(matrix));
      std::ranges::copy(self.starts_, SM_INDEXPTRS_S(matrix));
      auto place = self.places_.begin();
      self.differentiate_(t, NV_DATA_S(y), self.p_[0], [&](int /*i*/, int /*j*/, double value) {
        SM_DATA_S(matrix)[*place++] = value;
      });
    }
    return 0;
  }

  F f_;
  Differentiate differentiate_;
  odefuse::Vec<double, 1> p_{};
  std::vector<sunindextype> places_, rows_, starts_;
  SUNContext context_ = nullptr;
  N_Vector y_ = nullptr;
  SUNMatrix matrix_ = nullptr;
  SUNLinearSolver solver_ = nullptr;
  void* memory_ = nullptr;
};

template <int N, class F, class Differentiate>
auto make_cvode(F f, Differentiate differentiate, Solver kind) {
  return std::make_shared<Cvode<N, F, Differentiate>>(f, differentiate, kind);
}

template <class Problem, class Differentiate>
void enter_cvode(Solver kind, Differentiate differentiate) {
  const auto cvode = make_cvode<Problem::states>(Problem{}, differentiate, kind);
  enter_serial<Problem>(kind == Solver::klu ? "CVODE.BDF+KLU" : "CVODE.BDF", Problem::states > 50 ? 8 : 32,
                        [=](double s, double rtol) {
                          cvode->start(Problem::ivp(s), rtol, 1e-4 * rtol);
                          return cvode->advance_to(Problem::ivp(s).t1);
                        });
}

template <class Problem>
void enter_cvode(Solver kind) {
  enter_cvode<Problem>(
      kind, [](double /*t*/, const double* y, double p, auto set) { jacobian(Problem{}, y, p, set); });
}

void network_jacobian(const double* y, double p, auto set) {
  double entries[std::size(Network::rows)];
  Network{}.jacobian(y, p, entries);
  for (std::size_t k = 0; k < std::size(entries); ++k) set(Network::rows[k], Network::columns[k], entries[k]);
}

/// CVODE to the cutoff, and then odeint's Dormand-Prince with dense output.
void enter_boltzmann() {
  namespace odeint = boost::numeric::odeint;
  using namespace boltzmann;
  using State = std::array<double, states>;
  const Cosmology cosmology;
  const Equations f = cosmology.equations();
  const auto cvode = make_cvode<states>(f, ColouredDuals<states, 13, Equations>(f), Solver::klu);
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
  enter({"boltzmann", "CVODE+odeint.BDF+KLU+DormandPrince", error,
         [=](double rtol) {
           return static_cast<std::int64_t>(solve(wavenumbers(), save_times(), rtol).size() /
                                            save_times().size());
         }},
        {"2e-3"});
}

const Registration registration([] {
  enter_cvode<Robertson>(Solver::dense);
  enter_cvode<Hires>(Solver::dense);
  enter_cvode<Pollu>(Solver::dense);
  enter_cvode<Pollu>(Solver::klu);
  enter_cvode<Network>(
      Solver::klu, [](double /*t*/, const double* y, double p, auto set) { network_jacobian(y, p, set); });
  enter_cvode<Gri30>(Solver::dense, nullptr);
  enter_boltzmann();
});

}  // namespace
