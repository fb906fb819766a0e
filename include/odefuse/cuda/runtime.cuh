// Every call to the vendor's runtime. Another vendor's backend replaces this file.
#pragma once

#include <cuda_runtime.h>

#include <cstring>
#include <functional>
#include <memory>
#include <stdexcept>
#include <type_traits>

#include "odefuse/cuda/kernel.cuh"
#include "odefuse/gpu/launcher.hpp"

namespace odefuse {

/// The backend that solves on an NVIDIA GPU, from `<odefuse/odefuse.cuh>`. Every functor must be trivially
/// copyable, with `ODEFUSE_HD`.
///
/// The solve throws `std::invalid_argument` for a device that does not exist, a stream that is being
/// captured, or too little memory for one trajectory.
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

/// While one lives, the solves of its thread take their device memory from it, and free none. This is for a
/// framework that holds most of the device. `allocate` throws if it cannot.
class LentMemory {
 public:
  explicit LentMemory(std::function<void*(std::size_t)> allocate)
      : allocate_(std::move(allocate)), outer_(std::exchange(current(), this)) {}
  LentMemory(const LentMemory&) = delete;
  LentMemory& operator=(const LentMemory&) = delete;
  ~LentMemory() { current() = outer_; }

  static const LentMemory*& current() {
    static thread_local const LentMemory* lender = nullptr;
    return lender;
  }

  std::shared_ptr<char> allocate(std::size_t bytes) const {
    return {static_cast<char*>(allocate_(bytes)), [](char* /*block*/) {}};
  }

 private:
  std::function<void*(std::size_t)> allocate_;
  const LentMemory* outer_;
};

class CudaRuntime {
  struct CallersDevice {
    int device = -1;
    CallersDevice() = default;
    CallersDevice(const CallersDevice&) = delete;
    CallersDevice& operator=(const CallersDevice&) = delete;
    ~CallersDevice() {
      if (device >= 0) (void)cudaSetDevice(device);
    }
  };

 public:
  template <int Size>
  using Team = CudaTeam<Size>;

  /// Makes the backend's device the current one while it lives. Every use of a runtime needs one.
  class Scope {
   public:
    explicit Scope(const CudaRuntime& runtime) {
      if (const int current = device_of({}); current != runtime.device_) caller_.device = current;
      check(cudaSetDevice(runtime.device_), "cudaSetDevice");
      runtime.refuse_capture();
    }

   private:
    CallersDevice caller_;
  };

  explicit CudaRuntime(const Cuda& cuda) : device_(device_of(cuda)), compute_(cuda.stream) {
    const Scope scope(*this);
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
    copies_.reset(stream);
    for (auto& mark : marks_) {
      cudaEvent_t event = nullptr;
      check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
      mark.reset(event);
    }
  }

  /// The GPU that `cuda` stands for. This creates no context.
  static int device_of(const Cuda& cuda) {
    int count = 0;
    if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess || count == 0) {
      (void)cudaGetLastError();
      throw std::runtime_error(concat("odefuse: no CUDA device (GPU) is available: ",
                                      cudaGetErrorString(error), "; solve with Cpu{} here"));
    }
    if (cuda.device < -1 || cuda.device >= count)
      throw_invalid_argument("device = ", cuda.device, ", and this machine has GPUs 0 to ", count - 1);
    int device = cuda.device;
    if (device < 0) check(cudaGetDevice(&device), "cudaGetDevice");
    return device;
  }

  static void make_current(const Cuda& cuda) { check(cudaSetDevice(device_of(cuda)), "cudaSetDevice"); }

  int device() const { return device_; }

  /// Pinned and managed memory count as the host's, as the host can read them.
  static int space_of(const void* pointer) {
    const cudaPointerAttributes facts = attributes_of(pointer);
    return facts.type == cudaMemoryTypeDevice ? facts.device : host_space;
  }

  /// False for ordinary host memory, which a kernel cannot use.
  static bool reaches(const void* pointer) {
    const cudaPointerAttributes facts = attributes_of(pointer);
    return facts.type == cudaMemoryTypeHost ? facts.devicePointer == pointer
                                            : facts.type != cudaMemoryTypeUnregistered;
  }

  /// What is free, less a margin for the allocator's rounding.
  static std::size_t usable_bytes() {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return free - std::min(free / 8, std::size_t{128} << 20);
  }

  std::shared_ptr<char> allocate(std::size_t bytes) const {
    if (const LentMemory* lender = LentMemory::current()) return lender->allocate(bytes);
    char* block = nullptr;
    if (const cudaError_t error = cudaMalloc(&block, bytes); error != cudaSuccess) {
      (void)cudaGetLastError();
      throw std::runtime_error(concat("odefuse: could not allocate ", bytes, " bytes on GPU ", device_, " (",
                                      cudaGetErrorString(error),
                                      "); if other programs use it, set Cuda::memory_limit"));
    }
    return {block, Destroy{}};
  }

  /// Copies return when they are done, and do not wait for kernels.
  void upload(void* to, const void* from, std::size_t bytes) const {
    if (!goes_in_pieces(from)) {
      start_copy(to, from, bytes, cudaMemcpyHostToDevice);
      return finish_copy();
    }
    for (std::size_t done = 0; done < bytes; done += piece_bytes_) {
      std::memcpy(pinned_piece(done), static_cast<const char*>(from) + done, piece_at(done, bytes));
      finish_copy();
      start_copy(static_cast<char*>(to) + done, pinned_piece(done), piece_at(done, bytes),
                 cudaMemcpyHostToDevice);
    }
    finish_copy();
  }

  void download(void* to, const void* from, std::size_t bytes) const {
    if (!goes_in_pieces(to)) {
      start_copy(to, from, bytes, cudaMemcpyDeviceToHost);
      return finish_copy();
    }
    const auto request = [&](std::size_t done) {
      if (done < bytes)
        start_copy(pinned_piece(done), static_cast<const char*>(from) + done, piece_at(done, bytes),
                   cudaMemcpyDeviceToHost);
    };
    request(0);
    for (std::size_t done = 0; done < bytes; done += piece_bytes_) {
      finish_copy();
      request(done + piece_bytes_);
      std::memcpy(static_cast<char*>(to) + done, pinned_piece(done), piece_at(done, bytes));
    }
  }

  /// Has copies of ordinary host memory go through two pinned pieces from now on, of which the host works on
  /// one while the device copies the other. Only such a copy is sure to overlap a kernel.
  void pin(std::size_t longest_copy) {
    const std::size_t bytes = std::min(longest_copy, +most_piece_bytes);
    if (bytes <= piece_bytes_) return;
    char* pieces = nullptr;
    check(cudaMallocHost(&pieces, 2 * bytes), "cudaMallocHost");
    pinned_.reset(pieces);
    piece_bytes_ = bytes;
  }

  /// A download that needs no runtime to be alive.
  static void fetch(int device, void* to, const void* from, std::size_t bytes) {
    const CudaRuntime runtime(Cuda{.device = device});
    const Scope scope(runtime);
    runtime.download(to, from, bytes);
  }

  // These join the queue of the compute stream.

  void fill(void* to, int byte, std::size_t bytes) const {
    check(cudaMemsetAsync(to, byte, bytes, compute_), "cudaMemsetAsync");
  }

  template <class Config, class Source>
  void launch_threads(const Launch<Config, Source>& launch, std::size_t threads) const {
    start("the kernel's launch", solve_kernel<Config, Source>, blocks_for(threads), block_size, 0, launch,
          static_cast<unsigned>(threads));
  }

  template <class Config, class Source>
  void launch_teams(const Launch<Config, Source>& launch, const TeamLayout& layout, std::size_t teams,
                    std::size_t shared_bytes) const {
    start("the kernel's launch", team_solve_kernel<Config, Source>, teams, Config::Team::size, shared_bytes,
          launch, layout);
  }

  template <class Job>
  void launch_each(const Job& job, std::size_t count) const {
    if (count > 0)
      start("the launch of a reduction", each_kernel<Job>, blocks_for(count), block_size, 0, job, count);
  }

  template <class Launch>
  void launch_tape(const Launch& launch, std::size_t paths) const {
    start("the recording kernel's launch", tape_kernel<Launch>, paths, 1, 0, launch);
  }

  void mark(int which) const { check(cudaEventRecord(marks_[which].get(), compute_), "cudaEventRecord"); }
  void wait(int which) const { check(cudaEventSynchronize(marks_[which].get()), "the kernel"); }
  void synchronise() const { check(cudaStreamSynchronize(compute_), "work on the stream"); }
  void drain() const noexcept { (void)cudaStreamSynchronize(compute_); }

  template <class Config, class Source>
  KernelFacts describe_threads() {
    KernelFacts facts = describe(solve_kernel<Config, Source>, block_size, 0);
    facts.resident_workers *= block_size;
    return facts;
  }

  template <class Config, class Source>
  KernelFacts describe_teams(std::size_t shared_bytes) {
    return describe(team_solve_kernel<Config, Source>, Config::Team::size, shared_bytes);
  }

 private:
  static constexpr std::size_t most_piece_bytes = std::size_t{4} << 20;

  /// The last answer of `describe`, as asking costs as much as a launch.
  struct Described {
    const void* kernel = nullptr;
    std::size_t shared_bytes = 0;
    std::size_t frame_bytes = 0;
    std::size_t blocks = 0;   ///< that the device runs at once
    std::size_t threads = 0;  ///< that it could ever hold
  };

  /// Its workers are blocks.
  template <class Kernel>
  KernelFacts describe(Kernel* kernel, int threads, std::size_t shared_bytes) {
    if (known_.kernel != reinterpret_cast<const void*>(kernel) || known_.shared_bytes != shared_bytes) {
      cudaFuncAttributes facts{};
      int blocks = 0;
      check(cudaFuncGetAttributes(&facts, kernel), "cudaFuncGetAttributes");
      check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared_bytes),
            "the occupancy query");
      const std::size_t processors = attribute(cudaDevAttrMultiProcessorCount);
      known_ = {reinterpret_cast<const void*>(kernel), shared_bytes, facts.localSizeBytes,
                processors * std::max(blocks, 1),
                processors * attribute(cudaDevAttrMaxThreadsPerMultiProcessor)};
    }
    // The context already holds frames of the present limit, and grows them only for a kernel that needs
    // more.
    std::size_t held = 0;
    check(cudaDeviceGetLimit(&held, cudaLimitStackSize), "cudaDeviceGetLimit");
    return {known_.blocks, (known_.frame_bytes - std::min(held, known_.frame_bytes)) * known_.threads};
  }

  static std::size_t blocks_for(std::size_t threads) { return (threads + block_size - 1) / block_size; }

  template <class Kernel, class... Arguments>
  void start(const char* what, Kernel* kernel, std::size_t blocks, int threads, std::size_t shared_bytes,
             const Arguments&... arguments) const {
    static_assert((sizeof arguments + ...) < 32000,
                  "odefuse: the functors are too large for a kernel's arguments; move their data to a Table");
    (void)cudaGetLastError();  // An earlier error of the caller's is not this launch's.
    kernel<<<static_cast<unsigned>(blocks), threads, shared_bytes, compute_>>>(arguments...);
    check(cudaGetLastError(), what);
  }

  struct FreePinned {
    void operator()(char* pieces) const { (void)cudaFreeHost(pieces); }
  };

  /// These fail only if the runtime has shut down, or after an error that is already being reported.
  struct Destroy {
    void operator()(char* block) const { (void)cudaFree(block); }
    void operator()(cudaStream_t stream) const { (void)cudaStreamDestroy(stream); }
    void operator()(cudaEvent_t event) const { (void)cudaEventDestroy(event); }
  };

  static void check(cudaError_t error, const char* call) {
    if (error == cudaSuccess) return;
    (void)cudaGetLastError();
    throw std::runtime_error(
        concat("odefuse: ", call, " failed: ", cudaGetErrorString(error), cure_for(error)));
  }

  static cudaPointerAttributes attributes_of(const void* pointer) {
    cudaPointerAttributes facts{};
    check(cudaPointerGetAttributes(&facts, pointer), "cudaPointerGetAttributes");
    return facts;
  }

  static const char* cure_for(cudaError_t error) {
    switch (error) {
      case cudaErrorInvalidDeviceFunction:
      case cudaErrorNoKernelImageForDevice:
        return "; compile for this GPU's architecture, and call no std:: maths in a constexpr right-hand "
               "side";
      case cudaErrorUnsupportedPtxVersion:
        return "; the driver is older than the toolkit, so compile machine code for this very GPU";
      case cudaErrorInvalidResourceHandle:
        return "; Cuda::stream must be a live stream of the GPU that Cuda::device names";
      default:
        return "";
    }
  }

  /// Comes before any call that would invalidate the caller's capture.
  void refuse_capture() const {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    const cudaError_t error = cudaStreamIsCapturing(compute_, &status);
    if (error == cudaErrorStreamCaptureImplicit ||
        (error == cudaSuccess && status != cudaStreamCaptureStatusNone)) {
      (void)cudaGetLastError();
      throw_invalid_argument(
          "a stream is being captured into a CUDA graph, and a solve cannot be part of one, as it allocates "
          "and waits for its results; solve before cudaStreamBeginCapture or after cudaStreamEndCapture");
    }
    check(error, "a query of Cuda::stream");
  }

  std::size_t attribute(cudaDeviceAttr which) const {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, device_), "cudaDeviceGetAttribute");
    return static_cast<std::size_t>(value);
  }

  bool goes_in_pieces(const void* on_host) const { return pinned_ && !reaches(on_host); }
  char* pinned_piece(std::size_t done) const { return pinned_.get() + done % (2 * piece_bytes_); }
  std::size_t piece_at(std::size_t done, std::size_t bytes) const {
    return std::min(piece_bytes_, bytes - done);
  }

  void start_copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) const {
    check(cudaMemcpyAsync(to, from, bytes, kind, copies_.get()), "cudaMemcpyAsync");
  }
  void finish_copy() const { check(cudaStreamSynchronize(copies_.get()), "a copy"); }

  int device_;
  cudaStream_t compute_;
  std::unique_ptr<std::remove_pointer_t<cudaStream_t>, Destroy> copies_;
  std::unique_ptr<std::remove_pointer_t<cudaEvent_t>, Destroy> marks_[2];
  std::unique_ptr<char, FreePinned> pinned_;
  std::size_t piece_bytes_ = 0;
  Described known_;
};

template <>
class Executor<Cuda> : public Launcher<Cuda, CudaRuntime> {
 public:
  using Launcher::Launcher;
};

}  // namespace detail
}  // namespace odefuse
