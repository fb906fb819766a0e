// Where the trajectories come from: an array, or a function of the index.
#pragma once

#include <cstdint>
#include <utility>

#include "odefuse/host/errors.hpp"
#include "odefuse/host/memory_range.hpp"
#include "odefuse/system/call.hpp"

namespace odefuse {
namespace detail {

template <class Make>
struct Generated {
  std::uint64_t count;
  Make make;
};

/// A source gives the trajectory with an `index` in the ensemble, which is in `row` of the present chunk.
template <class I>
struct StoredSource {
  using Ivp = I;
  static constexpr bool stored = true;
  const I* ivps;
  std::uint64_t count;
  bool on_device = false;
  bool by_row = false;  ///< whether `ivps` holds the present chunk only

  ODEFUSE_DETAIL_INLINE const I& operator()(std::uint64_t row, std::uint64_t index) const {
    return ivps[by_row ? row : index];
  }
};

template <class Make>
struct GeneratedSource {
  using Ivp = std::remove_cvref_t<std::invoke_result_t<const Make&, std::uint64_t>>;
  static constexpr bool stored = false;
  FunctorRef<Make> make;
  std::uint64_t count;

  ODEFUSE_DETAIL_INLINE Ivp operator()(std::uint64_t /*row*/, std::uint64_t index) const {
    return (*make)(index);
  }
};

template <class Make>
GeneratedSource<Make> source_of(const Generated<Make>& generated) {
  return {FunctorRef<Make>(generated.make), generated.count};
}

template <class Range>
  requires MemoryRange<const Range>
auto source_of(const Range& range) {
  const auto located = locate(range);
  return StoredSource<typename decltype(located)::Element>{located.data, located.size};
}

/// The argument of `solve`, which is known to be in host memory.
template <class I>
struct OneTrajectory {
  const I& ivp;
};

template <class I>
StoredSource<I> source_of(const OneTrajectory<I>& one) {
  return {&one.ivp, 1};
}

template <class Range>
using IvpOf = typename decltype(source_of(std::declval<const Range&>()))::Ivp;

}  // namespace detail

/// A contiguous range of `Ivp`, a `thrust::device_vector` of them, or the result of `generate`.
template <class Range>
concept Trajectories = detail::IsIvp<detail::IvpOf<Range>>;

/// `count` trajectories that are never stored: `make(index)` returns each `Ivp` when its turn comes, on any
/// thread or on the GPU.
/// @throws std::invalid_argument if `count` is negative
template <std::integral Count, std::invocable<std::uint64_t> Make>
detail::Generated<Make> generate(Count count, Make make) {
  if (std::cmp_less(count, 0))
    detail::throw_invalid_argument("generate was given a count of ", count, "; it must not be negative");
  return {static_cast<std::uint64_t>(count), std::move(make)};
}

}  // namespace odefuse
