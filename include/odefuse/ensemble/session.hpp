// What the backends have in common. A backend specialises `Session`, which lives for one solve and has
//   operator()(purpose, array)                     to put an array where trajectories can read it,
//   hold(functor)                                  to vet and keep a functor of the user's,
//   plan(problem, source, job)                     to add its workspace to the plan, and
//   run(problem, source, job, storage, monitor)    to solve.
// For tables it has `residence`, `memory_space(backend)` and `share(backend, data, bytes)`.
#pragma once

#include <cstring>
#include <memory>

#include "odefuse/ensemble/storage.hpp"
#include "odefuse/system/table_view.hpp"

namespace odefuse::detail {

template <class Backend>
class Session;

/// The trajectories of one run: `rows` of them, from position `first` of the share.
struct Job {
  Share share;
  std::uint64_t first = 0;
  std::uint64_t rows = 0;
  Destination destination = {};
  bool watched = false;
};

/// Whether `functor` has a `TableView` for this kind of memory among its members, at any depth.
template <class F>
bool holds_view([[maybe_unused]] const F& functor, [[maybe_unused]] Residence residence) {
  if constexpr (sizeof(F) >= sizeof(Piecewise<float, 1>) && alignof(F) >= alignof(Residence)) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(std::addressof(functor));
    for (std::size_t offset = 0; offset < sizeof(F); offset += alignof(Residence)) {
      if (std::memcmp(bytes + offset, &residence, sizeof residence) == 0) return true;
    }
  }
  return false;
}

}  // namespace odefuse::detail
