// The buffers of a call on a GPU. Kernels read the operands and write the slots in place. Tables pass through
// the host, which checks them, and so do the end states and counts.
#pragma once

#include "odefuse/odefuse.cuh"
#include "run.hpp"

namespace odefuse::detail::bridge {

class DeviceMemory {
 public:
  /// All device memory of the solve comes from `allocate`.
  DeviceMemory(cudaStream_t stream, std::function<void*(std::size_t)> allocate)
      : backend_{.stream = stream}, runtime_(backend_), lent_(std::move(allocate)) {
    runtime_.synchronise();  // Copies bypass the stream, whose earlier work writes the operands.
  }

  Cuda backend() const { return backend_; }
  static std::int64_t path_capacity(std::int64_t points) { return points; }

  template <class X>
  std::vector<X> read(const Buffer& buffer) const {
    std::vector<X> copy(buffer.count() * sizeof(RealOf<X>) / sizeof(X));
    runtime_.download(copy.data(), buffer.data, copy.size() * sizeof(X));
    return copy;
  }

  template <class X>
  void write(const Buffer& buffer, const auto& fill) const {
    std::vector<X> staged(buffer.count());
    fill(staged.data());
    runtime_.upload(buffer.data, staged.data(), staged.size() * sizeof(X));
  }

 private:
  Cuda backend_;
  CudaRuntime runtime_;
  LentMemory lent_;
};

}  // namespace odefuse::detail::bridge
