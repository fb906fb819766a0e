// Every call to the vendor's runtime. Another vendor's backend replaces this file.
#pragma once

#include <cuda_runtime.h>
#include <thrust/device_free.h>
#include <thrust/device_malloc.h>

#include <memory>
#include <new>
#include <stdexcept>
#include <type_traits>

#include "odefuse/cuda/kernel.cuh"
#include "odefuse/cuda/launcher.hpp"

namespace odefuse {

/// Solves on an NVIDIA GPU.
struct Cuda {
  using OptionKind = detail::Kind::Backend;

  int device = -1;                ///< -1 for the thread's current device
  cudaStream_t stream = nullptr;  ///< kernels run on it, after what is already there
  std::size_t memory_limit = 0;   ///< bytes of device memory; 0 for what is free

  /// The number of GPUs, which is 0 without a driver too.
  static int devices() {
    int count = 0;
    if (cudaGetDeviceCount(&count) == cudaSuccess) return count;
    (void)cudaGetLastError();
    return 0;
  }
};

namespace detail {

/// Makes the backend's device the current one while it lives.
class CudaRuntime {
 public:
  explicit CudaRuntime(const Cuda& cuda) : compute_(cuda.stream) {
    int count = 0;
    if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess || count == 0) {
      (void)cudaGetLastError();
      throw std::runtime_error(text("odefuse: no CUDA device (GPU) is available: ", cudaGetErrorString(error),
                                    "; solve with Cpu{} here"));
    }
    if (cuda.device < -1 || cuda.device >= count)
      refuse("device = ", cuda.device, ", and this machine has GPUs 0 to ", count - 1);
    check(cudaGetDevice(&caller_.device), "cudaGetDevice");
    device_ = cuda.device < 0 ? caller_.device : cuda.device;
    check(cudaSetDevice(device_), "cudaSetDevice");
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
    copies_.reset(stream);
    for (auto& mark : marks_) {
      cudaEvent_t event = nullptr;
      check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
      mark.reset(event);
    }
  }

  int device() const { return device_; }

  /// What is free, less a margin for the allocator's rounding.
  static std::size_t usable_bytes() {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return free - std::min(free / 8, std::size_t{128} << 20);
  }

  std::shared_ptr<char> allocate(std::size_t bytes) const {
    const auto release = [](char* block) {
      try {
        thrust::device_free(thrust::device_ptr<char>(block));
      } catch (...) {  // NOLINT(bugprone-empty-catch)
                       // The runtime has shut down, or an error is being reported.
      }
    };
    try {
      return {thrust::device_malloc<char>(bytes).get(), release};
    } catch (const std::bad_alloc& error) {
      throw std::runtime_error(text("odefuse: could not allocate ", bytes, " bytes on GPU ", device_, " (",
                                    error.what(), "); if other programs use it, set Cuda::memory_limit"));
    }
  }

  /// Copies return when they are done, and do not wait for kernels.
  void upload(void* to, const void* from, std::size_t bytes) const {
    copy(to, from, bytes, cudaMemcpyHostToDevice);
  }
  void download(void* to, const void* from, std::size_t bytes) const {
    copy(to, from, bytes, cudaMemcpyDeviceToHost);
  }

  // These join the queue of the compute stream.

  void fill(void* to, int byte, std::size_t bytes) const {
    check(cudaMemsetAsync(to, byte, bytes, compute_), "cudaMemsetAsync");
  }

  template <class Problem, class Source>
  void launch(const Launch<Problem, Source>& launch, std::size_t threads) const {
    static_assert(sizeof launch < 32000,
                  "odefuse: the functors are too large for a kernel's arguments; move their data to a Table");
    const auto blocks = static_cast<unsigned>((threads + block_size - 1) / block_size);
    (void)cudaGetLastError();  // An earlier error of the caller's is not this launch's.
    solve_kernel<<<blocks, block_size, 0, compute_>>>(launch, static_cast<unsigned>(threads));
    check(cudaGetLastError(), "the kernel's launch");
  }

  void mark(int which) const { check(cudaEventRecord(marks_[which].get(), compute_), "cudaEventRecord"); }
  void wait(int which) const { check(cudaEventSynchronize(marks_[which].get()), "the kernel"); }
  void drain() const noexcept { (void)cudaStreamSynchronize(compute_); }

  template <class Problem, class Source>
  KernelFacts describe() const {
    cudaFuncAttributes kernel{};
    int blocks = 0;
    check(cudaFuncGetAttributes(&kernel, solve_kernel<Problem, Source>), "cudaFuncGetAttributes");
    check(
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, solve_kernel<Problem, Source>, block_size, 0),
        "the occupancy query");
    const std::size_t processors = attribute(cudaDevAttrMultiProcessorCount);
    // The context already holds frames of the present limit, and grows them only for a kernel that needs
    // more.
    std::size_t held = 0;
    check(cudaDeviceGetLimit(&held, cudaLimitStackSize), "cudaDeviceGetLimit");
    const std::size_t growth = kernel.localSizeBytes - std::min(held, kernel.localSizeBytes);
    return {processors * std::max(blocks, 1) * block_size,
            growth * processors * attribute(cudaDevAttrMaxThreadsPerMultiProcessor)};
  }

 private:
  struct Destroy {
    void operator()(cudaStream_t stream) const { (void)cudaStreamDestroy(stream); }
    void operator()(cudaEvent_t event) const { (void)cudaEventDestroy(event); }
  };

  struct CallersDevice {
    int device = -1;
    CallersDevice() = default;
    CallersDevice(const CallersDevice&) = delete;
    CallersDevice& operator=(const CallersDevice&) = delete;
    ~CallersDevice() {
      if (device >= 0) (void)cudaSetDevice(device);
    }
  };

  static void check(cudaError_t error, const char* call) {
    if (error == cudaSuccess) return;
    (void)cudaGetLastError();
    const bool no_kernel =
        error == cudaErrorInvalidDeviceFunction || error == cudaErrorNoKernelImageForDevice;
    throw std::runtime_error(text(
        "odefuse: ", call, " failed: ", cudaGetErrorString(error),
        no_kernel
            ? "; compile for this GPU's architecture, and call no std:: maths in a constexpr right-hand side"
            : ""));
  }

  std::size_t attribute(cudaDeviceAttr which) const {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, device_), "cudaDeviceGetAttribute");
    return static_cast<std::size_t>(value);
  }

  void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) const {
    check(cudaMemcpyAsync(to, from, bytes, kind, copies_.get()), "cudaMemcpyAsync");
    check(cudaStreamSynchronize(copies_.get()), "a copy");
  }

  CallersDevice caller_;
  int device_ = 0;
  cudaStream_t compute_;
  std::unique_ptr<std::remove_pointer_t<cudaStream_t>, Destroy> copies_;
  std::unique_ptr<std::remove_pointer_t<cudaEvent_t>, Destroy> marks_[2];
};

template <>
class Session<Cuda> : public Launcher<Cuda, CudaRuntime> {
 public:
  using Launcher::Launcher;
};

}  // namespace detail
}  // namespace odefuse
