// Makes a generated `Problem` the XLA handler `odefuse_handler`, for a GPU if nvcc compiles it.
#pragma once

#include <xla/ffi/api/ffi.h>

#include <memory>

#if defined(__CUDACC__)
#include "device.cuh"
#else
#include "run.hpp"
#endif

namespace odefuse::detail::bridge {

template <class Problem>
xla::ffi::Error handle(const auto& make_memory, xla::ffi::RemainingArgs operands,
                       xla::ffi::RemainingRets results, std::int64_t max_steps, bool must_succeed) {
  using xla::ffi::AnyBuffer;
  const auto buffer = [](const AnyBuffer& given) {
    const auto shape = given.dimensions();
    return Buffer{given.untyped_data(), {shape.begin(), shape.end()}};
  };
  try {
    Call call{{}, {}, max_steps, must_succeed};
    for (std::size_t n = 0; n < operands.size(); ++n)
      call.operands.push_back(buffer(*operands.get<AnyBuffer>(n)));
    for (std::size_t n = 0; n < results.size(); ++n)
      call.results.push_back(buffer(**results.get<AnyBuffer>(n)));
    auto memory = make_memory();
    Run<Problem, decltype(memory)>(call, memory)();
    return xla::ffi::Error::Success();
  } catch (const std::exception& error) {
    return xla::ffi::Error::InvalidArgument(error.what());
  }
}

inline auto binding() {
  return xla::ffi::Ffi::Bind()
      .RemainingArgs()
      .RemainingRets()
      .Attr<std::int64_t>("max_steps")
      .Attr<bool>("must_succeed")
#if defined(__CUDACC__)
      .Ctx<xla::ffi::PlatformStream<cudaStream_t>>()
      .Ctx<xla::ffi::ScratchAllocator>()
#endif
      ;
}

#if defined(__CUDACC__)
template <class Problem>
xla::ffi::Error handler(xla::ffi::RemainingArgs operands, xla::ffi::RemainingRets results,
                        std::int64_t max_steps, bool must_succeed, cudaStream_t stream,
                        xla::ffi::ScratchAllocator scratch) {
  const auto allocate = [&](std::size_t bytes) {
    // XLA refuses an alignment above 16.
    std::size_t room = bytes + device_alignment;
    if (auto block = scratch.Allocate(room)) return std::align(device_alignment, bytes, *block, room);
    throw std::runtime_error(concat("odefuse: XLA could not lend ", bytes, " bytes of device memory"));
  };
  return handle<Problem>([&] { return DeviceMemory(stream, allocate); }, operands, results, max_steps,
                         must_succeed);
}
#else
template <class Problem>
xla::ffi::Error handler(xla::ffi::RemainingArgs operands, xla::ffi::RemainingRets results,
                        std::int64_t max_steps, bool must_succeed) {
  return handle<Problem>([] { return HostMemory{}; }, operands, results, max_steps, must_succeed);
}
#endif

}  // namespace odefuse::detail::bridge

#define ODEFUSE_DETAIL_BRIDGE(Problem)                                                                  \
  extern "C" __attribute__((visibility("default"))) XLA_FFI_Error* odefuse_handler(XLA_FFI_CallFrame*); \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(odefuse_handler, ::odefuse::detail::bridge::handler<Problem>,           \
                                ::odefuse::detail::bridge::binding())
