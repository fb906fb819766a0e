// The library inside a user's GPU code: solves in their own kernel, and `advance` on their device arrays.
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>

#include "tests/cuda/decay.cuh"

namespace {

using Embedded = OnBackend<OnCuda>;
using End = of::EndState<double, 1>;

struct Plain {
  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    dy[0] = -p[0] * y[0];
  }
};

struct AtHalf {
  ODEFUSE_HD auto operator()(auto /*t*/, const auto& y, const auto& /*p*/) const { return y[0] - 0.5; }
};

struct Twice {
  ODEFUSE_HD void operator()(auto /*t*/, auto& y, const auto& /*p*/) const { y[0] *= 2; }
};

constexpr int kinds = 6;

/// Neighbours in a warp do different things, and some leave at once.
__global__ void solve_diverging(End* ends, of::Adaptive listed) {
  const int i = static_cast<int>(threadIdx.x);
  const Ivp ivp{0, 1, {1}, {1 + i / 10.0}};
  const of::Adaptive steps{.rtol = i == 6 ? -1 : 1e-8, .atol = 1e-10, .first_step = 1e-3};
  switch (i % kinds) {
    case 0:
      ends[i] = of::solve_inline(Plain{}, ivp, of::Tsit5{}, steps);
      break;
    case 1:
      ends[i] = of::solve_inline(
          of::with_dense_jacobian(Plain{}), ivp,
          of::switch_at(of::Rodas5P{}, 0.5, of::leg(of::Tsit5{}, of::rhs(Plain{}), steps)), steps);
      break;
    case 2:
      ends[i] = of::solve_inline(Plain{}, ivp, of::Tsit5{}, steps, of::event(AtHalf{}, of::stop));
      break;
    case 3:
      ends[i] = of::solve_inline(Plain{}, ivp, of::Tsit5{}, steps, of::action_at(of::Vec{0.25, 0.5}, Twice{}),
                                 of::jumps_at(0.7));
      break;
    case 4:
      ends[i] = of::solve_inline(Plain{}, ivp, of::Tsit5{}, listed);
      break;
    default:
      break;
  }
}

TEST_F(Embedded, InlineSolvesDivergeWithinAWarp) {
  constexpr int threads = 45;
  thrust::device_vector<End> on_gpu(threads, End{of::Status::not_run, 0, {0}, {}, 0});
  solve_diverging<<<1, threads>>>(on_gpu.data().get(), of::Adaptive{.atol = {1e-9}});
  const thrust::host_vector<End> ends = on_gpu;
  for (int i = 0; i < threads; ++i) {
    const double rate = 1 + i / 10.0;
    if (i % kinds == 5) {
      EXPECT_EQ(ends[i].status, of::Status::not_run);
    } else if (i == 6 || i % kinds == 4) {
      EXPECT_EQ(ends[i].status, of::Status::invalid_input) << "a bad rtol, or a list in host memory";
    } else if (i % kinds == 2) {
      EXPECT_EQ(ends[i].status, of::Status::stopped);
      EXPECT_TRUE(near(ends[i].t, std::log(2.0) / rate));
    } else {
      EXPECT_EQ(ends[i].status, of::Status::success);
      EXPECT_EQ(ends[i].stats.switches, i % kinds == 1 ? 1 : 0);
      EXPECT_TRUE(near(ends[i].y[0], (i % kinds == 3 ? 4 : 1) * std::exp(-rate)));
    }
  }
}

using Long = of::Ivp<double, 24>;

/// Poisson's distribution. The member leaves its pattern to be found at run time.
struct Chain {
  double rate;
  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) const {
    for (int i = 0; i < y.size(); ++i) dy[i] = rate * (i == 0 ? -y[0] : y[i - 1] - y[i]);
  }
};

template <class Solver>
__global__ void solve_prepared(Solver solver, char* workspace, double* third) {
  Long ivp{0, 1.0 + threadIdx.x};
  ivp.y0[0] = 1;
  const auto end =
      solver.solve(ivp, workspace + threadIdx.x * solver.workspace_bytes(), solver.workspace_bytes());
  third[threadIdx.x] = end.ok() ? end.y[2] : -1;
}

TEST_F(Embedded, InlineSolverUsesTheAnalysisOnItsOwnSideOnly) {
  const auto prepared = of::prepare<Long>(Chain{0.5}, of::Rodas5P{}, tight, of::Cuda{});
  const auto solver = prepared.inline_solver();
  thrust::device_vector<char> workspace(3 * solver.workspace_bytes());
  thrust::device_vector<double> third(3);
  solve_prepared<<<1, 3>>>(solver, workspace.data().get(), third.data().get());
  for (int i = 0; i < 3; ++i) {
    const double mean = 0.5 * (1 + i);
    EXPECT_TRUE(near(third[i], mean * mean / 2 * std::exp(-mean)));
  }
  std::vector<char> on_host(solver.workspace_bytes());
  EXPECT_EQ(solver.solve({0, 1}, on_host.data(), on_host.size()).status, of::Status::invalid_input);
}

__global__ void double_all(double* y) { y[threadIdx.x] *= 2; }

TEST_F(Embedded, AdvanceTakesItsTurnOnTheCallersStream) {
  constexpr int count = 100;
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  const auto prepared = of::prepare<Ivp>(Plain{}, of::Tsit5{}, tight, of::Cuda{.stream = stream});
  thrust::device_vector<double> y(count, 1);
  thrust::device_vector<double> step(count, 0);
  thrust::device_vector<of::Status> status(count);
  double* rates = nullptr;
  ASSERT_EQ(cudaMallocManaged(&rates, count * sizeof(double)), cudaSuccess);
  for (int i = 0; i < count; ++i) rates[i] = i == 7 ? NAN : i / 50.0;
  ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);

  of::Cells<double> cells{.count = count, .y = y, .p = rates, .step = step, .status = status};
  for (int call = 0; call < 3; ++call) {
    prepared.advance_async(call, call + 1, cells);
    double_all<<<1, count, 0, stream>>>(y.data().get());
  }
  EXPECT_EQ(prepared.wait().failed, 3);
  EXPECT_EQ(prepared.wait().failed, 0);
  const thrust::host_vector<double> ends = y;
  for (int i = 0; i < count; ++i) EXPECT_TRUE(near(ends[i], i == 7 ? 8 : 8 * std::exp(-3 * rates[i])));
  EXPECT_EQ(static_cast<of::Status>(status[7]), of::Status::non_finite);

  std::vector<of::Status> on_host(count);
  cells.status = on_host;
  EXPECT_TRUE(mentions(refusal([&] { prepared.advance_async(3, 4, cells); }), "ordinary host memory"));
  EXPECT_EQ(prepared.advance(3, 4, cells).failed, 1);
  EXPECT_EQ(on_host[7], of::Status::non_finite);
  EXPECT_TRUE(mentions(refusal([&] { return of::prepare<Ivp>(Plain{}, of::Tsit5{}).advance(4, 5, cells); }),
                       "Cells::y is in device memory"));
  EXPECT_EQ(cudaFree(rates), cudaSuccess);
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
}

}  // namespace
