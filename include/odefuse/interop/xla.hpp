/// @file
/// A solve as an XLA FFI handler, for JAX on the CPU. Needs the include directory `jax.ffi.include_dir()`.
#pragma once

#include <xla/ffi/api/ffi.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <numeric>
#include <span>
#include <vector>

#include "odefuse/solve/solve.hpp"

namespace odefuse::detail {

template <class I>
using XlaBuffer = xla::ffi::Buffer<sizeof(RealOf<ScalarOf<I>>) == 4 ? xla::ffi::F32 : xla::ffi::F64>;

/// Throws unless `given` is `batch` and then `each`. Axes of length 1 change no layout, so they do not count,
/// and the batch may be flat on either side.
inline void require_shape(const char* name, xla::ffi::Span<const std::int64_t> given,
                          xla::ffi::Span<const std::int64_t> batch, const std::vector<std::size_t>& each,
                          const char* meaning) {
  const auto long_axes = [](const auto& shape) {
    std::vector<std::size_t> axes(shape.begin(), shape.end());
    std::erase(axes, 1);
    return axes;
  };
  const auto product = [](const auto& axes) {
    return std::accumulate(axes.begin(), axes.end(), std::size_t{1}, std::multiplies<>());
  };
  std::vector<std::size_t> front = long_axes(given);
  const std::vector<std::size_t> back = long_axes(each);
  const std::vector<std::size_t> wanted = long_axes(batch);
  if (front.size() >= back.size() && std::equal(back.rbegin(), back.rend(), front.rbegin())) {
    front.resize(front.size() - back.size());
    if (front == wanted || (std::min(front.size(), wanted.size()) == 1 && product(front) == product(wanted)))
      return;
  }
  const auto text = [](const auto& axes) {
    std::string joined;
    for (const auto length : axes) joined += concat(joined.empty() ? "" : ", ", length);
    return "[" + joined + "]";
  };
  throw_invalid_argument(name, " has the shape ", text(given), "; it needs the statuses' ", text(batch),
                         " and then ", text(back), ", for ", meaning);
}

template <class I, class Solve>
xla::ffi::Error solve_for_xla(XlaBuffer<I> operand, xla::ffi::Span<const double> times,
                              xla::ffi::Result<XlaBuffer<I>> slots,
                              xla::ffi::ResultBuffer<xla::ffi::S32> statuses) {
  using S = ScalarOf<I>;
  constexpr std::size_t parts = derivatives_of<S> + 1;
  constexpr std::size_t numbers = (2 + IvpShape<I>::states + IvpShape<I>::parameters) * parts;
  try {
    const std::size_t count = statuses->element_count();
    const auto batch = statuses->dimensions();
    require_shape("the operand", operand.dimensions(), batch, {numbers / parts, parts}, "t0, t1, y0 and p");
    const auto make = [data = operand.typed_data()](std::uint64_t i) {
      I ivp;
      std::memcpy(static_cast<void*>(&ivp), data + i * numbers, numbers * sizeof *data);
      return ivp;
    };
    std::span<S> buffer(reinterpret_cast<S*>(slots->typed_data()), slots->element_count() / parts);
    using Solved = decltype(Solve{}(generate(count, make), save_at(times), into(buffer)));
    constexpr std::size_t width = std::remove_cvref_t<decltype(std::declval<Solved>().y(0, 0))>::size();
    require_shape("the result", slots->dimensions(), batch, {times.size(), width, parts},
                  "the times and what is saved at each");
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

/// Defines an XLA FFI handler for the CPU, as the C symbol `symbol`. `IvpType` is an alias of the `Ivp`, and
/// `Solve{}(trajectories, options...)` must pass its arguments on to `ensemble_solve` and return the result.
/// A buffer of the wrong shape, or an exception, becomes an XLA error. docs/xla-handlers.md has the shapes.
#define ODEFUSE_XLA_HANDLER(symbol, IvpType, Solve)                                         \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(symbol, (::odefuse::detail::solve_for_xla<IvpType, Solve>), \
                                ::odefuse::detail::xla_binding<IvpType>())
