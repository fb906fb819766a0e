// What depends on the CUDA runtime itself: kinds of memory, streams, and several GPUs.
#include <thrust/device_vector.h>

#include <numeric>
#include <span>
#include <string_view>

#include "tests/cuda/decay.cuh"

bool OnCuda::available() { return of::Cuda::devices() > 0; }

bool OnCuda::simulated() {
  cudaDeviceProp properties{};
  return cudaGetDeviceProperties(&properties, 0) == cudaSuccess &&
         std::string_view(properties.name).find("simulated") != std::string_view::npos;
}

namespace {

TEST(Nvcc, EmptyBracesKeepTheirPlace) {
  const volatile double rate = 2;
  const Ivp ivp{0, 1, {}, {+rate}};
  EXPECT_EQ(ivp.y0[0], 0);
  EXPECT_EQ(ivp.p[0], 2);
}

class CudaRuntime : public OnBackend<OnCuda> {
 protected:
  static constexpr std::size_t count = 3000;

  template <class X>
  using Owner = std::unique_ptr<X[], cudaError_t (*)(void*)>;

  enum Memory : std::uint8_t { device, pinned, managed };

  template <class X>
  static Owner<X> allocate(Memory memory) {
    X* items = nullptr;
    const std::size_t bytes = count * sizeof(X);
    EXPECT_EQ(memory == device   ? cudaMalloc(&items, bytes)
              : memory == pinned ? cudaMallocHost(&items, bytes)
                                 : cudaMallocManaged(&items, bytes),
              cudaSuccess);
    return {items, memory == pinned ? cudaFreeHost : cudaFree};
  }

  Owner<Ivp> inputs_in(Memory memory) const {
    auto inputs = allocate<Ivp>(memory);
    EXPECT_EQ(cudaMemcpy(inputs.get(), ivps_.data(), count * sizeof(Ivp), cudaMemcpyDefault), cudaSuccess);
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    return inputs;
  }

  /// `ends` may be in any kind of memory.
  void expect_decayed(const double* ends) const {
    std::vector<double> copy(count);
    ASSERT_EQ(cudaMemcpy(copy.data(), ends, count * sizeof(double), cudaMemcpyDefault), cudaSuccess);
    for (std::size_t i = 0; i < count; ++i) ASSERT_TRUE(near(copy[i], std::exp(-ivps_[i].p[0]))) << i;
  }

  template <class Range, class... Options>
  auto solve(const Range& ivps, const of::Cuda& gpu, const Options&... options) const {
    return of::ensemble_solve(Decay{rate_.view(gpu)}, ivps, of::Tsit5{}, tight, gpu, options...);
  }

  const std::vector<Ivp> ivps_ = sweep(count);
  const of::Table<double, 1> rate_ = unit_rate();
};

TEST_F(CudaRuntime, InputsAndOutputsStayInThrustVectors) {
  const thrust::device_vector<Ivp> inputs(ivps_);
  thrust::device_vector<double> ends(count);
  EXPECT_TRUE(solve(inputs, {.memory_limit = 50'000}, of::into(ends)).ok());
  expect_decayed(ends.data().get());
}

TEST_F(CudaRuntime, ResultOnTheDeviceOutlivesItsStream) {
  of::Cuda gpu;
  ASSERT_EQ(cudaStreamCreate(&gpu.stream), cudaSuccess);
  thrust::device_vector<double> ends(count);
  const auto r = solve(ivps_, gpu, of::into(ends));
  ASSERT_EQ(cudaStreamDestroy(gpu.stream), cudaSuccess);
  EXPECT_TRUE(r.ok());
  expect_decayed(r.y_end(0).data());
  EXPECT_EQ(r.stats(count - 1).t_end, 1);
}

TEST_F(CudaRuntime, CopiesThatAreLongerThanThePinnedPieces) {
  of::detail::CudaRuntime runtime(of::Cuda{});
  runtime.pin(1000);
  std::vector<double> sent(count);
  std::vector<double> received(count);
  std::iota(sent.begin(), sent.end(), 1);
  const auto between = allocate<double>(device);
  runtime.upload(between.get(), sent.data(), (count - 1) * sizeof(double));
  runtime.download(received.data(), between.get(), (count - 1) * sizeof(double));
  sent.back() = 0;
  EXPECT_EQ(received, sent);
}

TEST_F(CudaRuntime, SpansMayBeOverAnyKindOfMemory) {
  for (const Memory memory : {device, pinned, managed}) {
    const auto inputs = inputs_in(memory);
    const auto ends = allocate<double>(memory);
    const std::span buffer(ends.get(), count);
    const auto r = solve(std::span(inputs.get(), count), {.memory_limit = 50'000}, of::into(buffer));
    EXPECT_TRUE(r.ok());
    expect_decayed(ends.get());
    if (memory == device) {
      EXPECT_TRUE(mentions(refusal([&] { return r.y(0, 0); }), "device buffer"));
    } else {
      EXPECT_EQ(r.y(0, 0).data(), ends.get());
    }
  }
}

TEST_F(CudaRuntime, HostCodeRefusesASpanOverDeviceMemory) {
  const auto inputs = inputs_in(device);
  const auto ends = allocate<double>(device);
  const std::span trajectories(inputs.get(), count);
  const std::span buffer(ends.get(), count);
  const Decay decay{rate_.view(of::Cpu{})};
  EXPECT_TRUE(mentions(refusal([&] { return of::memory_plan(decay, trajectories, of::Tsit5{}); }),
                       "the trajectories are in device memory"));
  EXPECT_TRUE(mentions(refusal([&] { return of::memory_plan(decay, ivps_, of::Tsit5{}, of::into(buffer)); }),
                       "the buffer of into() is in device memory"));
  const auto r = solve(trajectories, {});
  EXPECT_TRUE(mentions(refusal([&] { of::write_npy(testing::TempDir() + "unwritten.npy", r, trajectories); }),
                       "copy them to the host"));
}

TEST_F(CudaRuntime, UploadsWaitForEarlierWorkOnTheCallersStream) {
  of::Cuda gpu;
  ASSERT_EQ(cudaStreamCreateWithFlags(&gpu.stream, cudaStreamNonBlocking), cudaSuccess);
  const auto source = inputs_in(device);
  const auto inputs = allocate<Ivp>(pinned);
  std::fill_n(inputs.get(), count, Ivp{.t0 = NAN});
  (void)rate_.view(gpu);
  const auto pause = [](void* /*data*/) { std::this_thread::sleep_for(std::chrono::milliseconds(200)); };
  ASSERT_EQ(cudaLaunchHostFunc(gpu.stream, pause, nullptr), cudaSuccess);
  ASSERT_EQ(cudaMemcpyAsync(inputs.get(), source.get(), count * sizeof(Ivp), cudaMemcpyDefault, gpu.stream),
            cudaSuccess);
  expect_decayed(solve(std::span(inputs.get(), count), gpu).y(0, 0).data());
  EXPECT_EQ(cudaStreamDestroy(gpu.stream), cudaSuccess);
}

TEST_F(CudaRuntime, CaptureIsRefusedAndStaysValid) {
  if (OnCuda::simulated()) GTEST_SKIP() << "the simulator has no graphs";
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  (void)rate_.view(of::Cuda{});
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  // The default stream waits for a blocking one, and so cannot be used during its capture.
  for (const of::Cuda& gpu : {of::Cuda{.stream = stream}, of::Cuda{}})
    EXPECT_TRUE(mentions(refusal([&] { return solve(ivps_, gpu); }), "captured into a CUDA graph"));
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
  EXPECT_TRUE(solve(ivps_, {.stream = stream}).ok());
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
}

TEST_F(CudaRuntime, MemoryOfAnotherGpuIsRefused) {
  if (of::Cuda::devices() < 2) GTEST_SKIP() << "needs two GPUs";
  const of::Cuda second{.device = 1};
  const thrust::device_vector<Ivp> inputs(ivps_);
  thrust::device_vector<double> ends(count);
  EXPECT_TRUE(mentions(refusal([&] { return solve(inputs, second); }), "the trajectories are on GPU 0"));
  EXPECT_TRUE(mentions(refusal([&] { return solve(ivps_, second, of::into(ends)); }), "into() is on GPU 0"));
  const Decay on_first{rate_.view(of::Cuda{})};
  EXPECT_TRUE(
      mentions(refusal([&] { return of::ensemble_solve(on_first, ivps_, of::Tsit5{}, tight, second); }),
               "a table view for GPU 0"));
  expect_decayed(solve(ivps_, second).y(0, 0).data());
  EXPECT_EQ(current_device(), 0);
}

TEST(Cuda, WithoutAGpuTheMessageSaysSo) {
  if (OnCuda::available()) GTEST_SKIP() << "there is a GPU";
  EXPECT_TRUE(mentions(refusal<std::runtime_error>(
                           [] { return of::ensemble_solve(Decay{}, sweep(1), of::Tsit5{}, of::Cuda{}); }),
                       "no CUDA device (GPU) is available"));
}

}  // namespace
