// What the backends have in common. A backend specialises `Executor`, which lives as long as its `Plan`, owns
// the threads or streams and the workspace, and has
//   upload(purpose, array)                        to put an array where trajectories can read it,
//   download(array, uploaded)                     to read that back,
//   on_device(subject, range)                     to vet one of the caller's arrays and say where it is,
//   hold(functor)                                 to vet and keep a functor of the user's,
//   graph_of<T, N, P>(f)                          to record a right-hand side,
//   reads_plainly<T, N, P>(f, recording, block)   to say whether that hides a read of a table,
//   record<T, N, P, Team>(f, request)             to record and analyse it,
//   record_again(system, occasion)                to make that true of what it now reads through pointers,
//   keep()                                        to get ready for many runs,
//   plan(config, source, job)                     to add its workspace to the plan,
//   run(config, source, job, storage, monitor)    to solve,
//   advance(integrator, cells, asynchronous)      to start work on the caller's arrays, and
//   wait()                                        to finish that, and count the cells that failed.
// For tables it has `on_gpu`, `memory_space(backend)` and `upload_table(backend, data, bytes)`; for
// reductions `reduction_bytes` and `host_threads()`; and on a GPU `fold` for those and
// `make_current(backend)` for MPI. `Team<N, wanted>` works on a trajectory, and the scratch of `stride`
// threads that are alone is interleaved.
#pragma once

#include <memory>
#include <optional>

#include "odefuse/backend/numbering.hpp"
#include "odefuse/host/memory_range.hpp"
#include "odefuse/results/storage.hpp"
#include "odefuse/system/table_layout.hpp"

namespace odefuse::detail {

template <class Backend>
class Executor;

/// Whether a GPU is to give each trajectory a team.
enum class Teamwork : std::uint8_t { never, if_very_large, if_large, always };

/// What a recording is checked for.
enum class Occasion : std::uint8_t { solve, advance, advance_async };

struct Job : Numbering {
  Destination destination = {};
  bool watched = false;
};

/// The memory space of a view among the members of `functor`, at any depth, that is not in `space`.
template <class F>
std::optional<int> find_foreign_view(const F& functor, int space) {
  std::optional<int> foreign;
  detail::each_handle(functor, [&](std::size_t /*offset*/, Residence word) {
    if (word.space() != space) foreign = word.space();
  });
  return foreign;
}

}  // namespace odefuse::detail
