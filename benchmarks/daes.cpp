// Differential-algebraic ensembles, against SUNDIALS IDA.
#include "problems/daes.hpp"

#include <ida/ida.h>
#include <nvector/nvector_serial.h>
#include <sunlinsol/sunlinsol_dense.h>
#include <sunmatrix/sunmatrix_dense.h>

#include <array>
#include <memory>

#include "benchmarks/ours.hpp"

namespace {

using namespace contest;
using namespace problems;

/// Consistent, as IDA needs it.
template <class Problem, int N>
of::Vec<double, N> first_slope(const of::Ivp<double, N, 1>& ivp) {
  of::Vec<double, N> f;
  Problem{}(ivp.t0, ivp.y0, ivp.p, f);
  if constexpr (std::is_same_v<Problem, RobertsonDae>) {
    f[2] = -f[0] - f[1];
  } else if constexpr (std::is_same_v<Problem, AkzoNobel>) {
    f[5] = Problem::equilibrium * (f[0] * ivp.y0[3] + ivp.y0[0] * f[3]);
  } else {
    // The derivative of the currents into each capacitor's two nodes, at the voltages of the start.
    constexpr double siemens = 1. / 9000;
    constexpr double emitter = 1e-6 / 0.026;
    f[2] /= -2e-6;
    f[5] /= -4e-6;
    f[0] = f[1] = (1e-3 * ivp.p[0] * 200 * std::numbers::pi + 0.01 * emitter * f[2]) /
                  (1e-3 + 2 * siemens + 0.01 * emitter);
    f[3] = f[4] = emitter * (0.01 * f[5] - 0.99 * (f[1] - f[2])) / (3 * siemens + 0.01 * emitter);
    f[6] = f[7] = -0.99 * emitter * (f[4] - f[5]) / (2 * siemens);
  }
  return f;
}

/// Set up once and restarted for each trajectory. It has the exact Jacobian, and is spared the search for a
/// consistent start: the problems start consistent, and their first slope costs one call.
template <class Problem>
class Ida {
  static constexpr int N = Problem::states;
  using State = of::Vec<double, N>;

 public:
  Ida() {
    const auto mass = Problem::mass();
    for (int i = 0; i < N; ++i) {
      if constexpr (std::is_same_v<decltype(mass), const State>) {
        if (mass[i] != 0) mass_.push_back({i, i, mass[i]});
      } else {
        for (int j = 0; j < N; ++j) {
          if (mass[i][j] != 0) mass_.push_back({i, j, mass[i][j]});
        }
      }
    }
    SUNContext_Create({}, &context_);
    y_ = N_VNew_Serial(N, context_);
    slope_ = N_VNew_Serial(N, context_);
    N_VConst(0, y_);
    N_VConst(0, slope_);
    matrix_ = SUNDenseMatrix(N, N, context_);
    solver_ = SUNLinSol_Dense(y_, matrix_, context_);
    memory_ = IDACreate(context_);
    IDAInit(memory_, &residual, 0, y_, slope_);
    IDASetUserData(memory_, this);
    IDASetLinearSolver(memory_, solver_, matrix_);
    IDASetJacFn(memory_, &derivative);
    IDASetMaxNumSteps(memory_, 1'000'000);
    IDASetMaxErrTestFails(memory_, 30);
  }
  Ida(const Ida&) = delete;
  Ida& operator=(const Ida&) = delete;
  ~Ida() {
    IDAFree(&memory_);
    SUNLinSolFree(solver_);
    SUNMatDestroy(matrix_);
    N_VDestroy(slope_);
    N_VDestroy(y_);
    SUNContext_Free(&context_);
  }

  std::array<double, N> solve(double s, double rtol) {
    const auto ivp = Problem::ivp(s);
    std::ranges::copy(ivp.y0, NV_DATA_S(y_));
    std::ranges::copy(first_slope<Problem>(ivp), NV_DATA_S(slope_));
    p_ = ivp.p;
    IDAReInit(memory_, ivp.t0, y_, slope_);
    IDASStolerances(memory_, rtol, absolute_per_relative<Problem> * rtol);
    double reached = 0;
    std::array<double, N> end;
    end.fill(NAN);
    if (IDASolve(memory_, ivp.t1, &reached, y_, slope_, IDA_NORMAL) >= 0)
      std::copy_n(NV_DATA_S(y_), N, end.begin());
    return end;
  }

 private:
  struct Entry {
    int row;
    int column;
    double value;
  };

  /// f - M y'. A state outside the domain of f makes IDA try a shorter step.
  static int residual(double t, N_Vector y, N_Vector slope, N_Vector out, void* data) {
    const auto& self = *static_cast<const Ida*>(data);
    double* r = NV_DATA_S(out);
    Problem{}(t, NV_DATA_S(y), self.p_, r);
    for (const Entry& entry : self.mass_) r[entry.row] -= entry.value * NV_DATA_S(slope)[entry.column];
    return std::isfinite(r[0] + r[N - 1]) ? 0 : 1;
  }

  static int derivative(double t, double shift, N_Vector y, N_Vector /*slope*/, N_Vector /*r*/,
                        SUNMatrix matrix, void* data, N_Vector /*a*/, N_Vector /*b*/, N_Vector /*c*/) {
    const auto& self = *static_cast<const Ida*>(data);
    using D = of::Dual<double, N>;
    of::Vec<D, N> x;
    of::Vec<D, N> f;
    for (int j = 0; j < N; ++j) x[j] = D::variable(NV_DATA_S(y)[j], j);
    Problem{}(t, x, self.p_, f);
    for (int i = 0; i < N; ++i) {
      for (int j = 0; j < N; ++j) SM_ELEMENT_D(matrix, i, j) = f[i].grad[j];
    }
    for (const Entry& entry : self.mass_)
      SM_ELEMENT_D(matrix, entry.row, entry.column) -= shift * entry.value;
    return 0;
  }

  std::vector<Entry> mass_;
  of::Vec<double, 1> p_{};
  SUNContext context_ = nullptr;
  N_Vector y_ = nullptr;
  N_Vector slope_ = nullptr;
  SUNMatrix matrix_ = nullptr;
  SUNLinearSolver solver_ = nullptr;
  void* memory_ = nullptr;
};

template <class Problem>
void enter_dae(int count) {
  enter_ensemble<Problem, of::Rodas5P>(count);
  enter_ensemble<Problem, of::Kvaerno5>(count);
  enter_serial<Problem>(
      "IDA.BDF", count / 32 + 2,
      [ida = std::make_shared<Ida<Problem>>()](double s, double rtol) { return ida->solve(s, rtol); });
}

const Registration registration([] {
  enter_dae<RobertsonDae>(1024);
  enter_dae<AkzoNobel>(1024);
  enter_dae<Transistor>(64);
});

}  // namespace
