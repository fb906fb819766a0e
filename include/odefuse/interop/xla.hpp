// A solve as an XLA FFI handler, for JAX on the CPU. Needs the include directory `jax.ffi.include_dir()`.
//
// The operand has the shape [..., 2 + N + P]: t0, t1, y0 and p of each trajectory. The attribute `times`
// holds the save times. The results are the slots, [..., times, M], and the statuses as int32, [...]. With a
// `Dual` as the number type, the operand and the slots have a last axis more, for the value and then its
// derivatives.
#pragma once

#include <xla/ffi/api/ffi.h>

#include <cstring>
#include <exception>
#include <span>

#include "odefuse/solve/solve.hpp"

namespace odefuse::detail {

template <class I>
using XlaBuffer = xla::ffi::Buffer<sizeof(RealOf<ScalarOf<I>>) == 4 ? xla::ffi::F32 : xla::ffi::F64>;

template <class I, class Solve>
xla::ffi::Error solve_for_xla(XlaBuffer<I> operand, xla::ffi::Span<const double> times,
                              xla::ffi::Result<XlaBuffer<I>> slots,
                              xla::ffi::ResultBuffer<xla::ffi::S32> statuses) {
  using S = ScalarOf<I>;
  constexpr std::size_t parts = derivatives_of<S> + 1;
  constexpr std::size_t numbers = (2 + IvpShape<I>::states + IvpShape<I>::parameters) * parts;
  try {
    const std::size_t count = statuses->element_count();
    if (operand.element_count() != count * numbers) {
      throw_invalid_argument("the operand has ", operand.element_count(), " numbers; it needs ", numbers,
                             " (t0, t1, y0 and p) for each of ", count, " trajectories");
    }
    const auto make = [data = operand.typed_data()](std::uint64_t i) {
      I ivp;
      std::memcpy(static_cast<void*>(&ivp), data + i * numbers, numbers * sizeof *data);
      return ivp;
    };
    std::span<S> buffer(reinterpret_cast<S*>(slots->typed_data()), slots->element_count() / parts);
    const auto result = Solve{}(generate(count, make), save_at(times), into(buffer));
    for (std::size_t i = 0; i < count; ++i) statuses->typed_data()[i] = static_cast<int>(result.status(i));
    return xla::ffi::Error::Success();
  } catch (const std::exception& error) {
    return xla::ffi::Error::InvalidArgument(error.what());
  } catch (...) {
    return xla::ffi::Error::Internal("odefuse: the solve threw an exception of unknown type");
  }
}

template <class I>
auto xla_binding() {
  return xla::ffi::Ffi::Bind()
      .Arg<XlaBuffer<I>>()
      .template Attr<xla::ffi::Span<const double>>("times")
      .template Ret<XlaBuffer<I>>()
      .template Ret<xla::ffi::Buffer<xla::ffi::S32>>();
}

}  // namespace odefuse::detail

/// Defines the C symbol `symbol`. `Solve{}(trajectories, options...)` must pass its arguments on to
/// `ensemble_solve` and return the result. `IvpType` is an alias of the `Ivp`.
#define ODEFUSE_XLA_HANDLER(symbol, IvpType, Solve)                                         \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(symbol, (::odefuse::detail::solve_for_xla<IvpType, Solve>), \
                                ::odefuse::detail::xla_binding<IvpType>())
