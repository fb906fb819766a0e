// An ensemble shared among MPI ranks. All ranks of the communicator call these with the same arguments, and
// if one of them fails, all of them throw.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "odefuse/solve/reduce.hpp"

namespace odefuse {
namespace detail {

/// A private copy of the caller's communicator, so that no message can meet one of theirs.
class Ranks {
 public:
  /// MPI counts are `int`, so anything longer goes in pieces.
  static constexpr std::size_t piece_bytes = std::size_t{16} << 20;

  explicit Ranks(MPI_Comm comm) {
    int ready = 0;
    check(MPI_Initialized(&ready));
    if (ready == 0)
      throw_invalid_argument("MPI is not initialised; call MPI_Init_thread with MPI_THREAD_FUNNELED first");
    check(MPI_Comm_dup(comm, &comm_));
    check(MPI_Comm_rank(comm_, &rank_));
    check(MPI_Comm_size(comm_, &size_));
  }
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks() { MPI_Comm_free(&comm_); }

  static void check(int code) {
    if (code == MPI_SUCCESS) return;
    char message[MPI_MAX_ERROR_STRING] = {};
    int length = 0;
    MPI_Error_string(code, message, &length);
    throw std::runtime_error(concat("odefuse: MPI failed: ", message));
  }

  int rank() const { return rank_; }
  int size() const { return size_; }
  RankPartition partition_of(int rank) const {
    return {static_cast<std::uint64_t>(rank), static_cast<std::uint64_t>(size_)};
  }

  /// Runs `work` here, and then throws on every rank if it threw on any.
  template <class Work>
  void together(Work work) const {
    std::exception_ptr failure;
    char message[1024] = "an exception of unknown type";
    try {
      work();
    } catch (const std::exception& error) {
      std::strncpy(message, error.what(), sizeof message - 1);
      failure = std::current_exception();
    } catch (...) {
      failure = std::current_exception();
    }
    int culprit = failure ? rank_ : size_;
    check(MPI_Allreduce(MPI_IN_PLACE, &culprit, 1, MPI_INT, MPI_MIN, comm_));
    if (culprit == size_) return;
    broadcast(message, sizeof message, culprit);
    if (failure) std::rethrow_exception(failure);
    throw std::runtime_error(concat("odefuse: rank ", culprit, " failed: ", message));
  }

  /// For the ranks of one node. Each core is divided among those that may run on it, and the job's quota
  /// among all.
  int share_of_cores() const {
    double share = static_cast<double>(allowed_cores()) / size_;
#if defined(__linux__)
    cpu_set_t allowed{};
    const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    std::vector<int> users(CPU_SETSIZE);
    for (int core = 0; core < CPU_SETSIZE; ++core) users[core] = CPU_ISSET(core, &allowed) ? 1 : 0;
    check(MPI_Allreduce(MPI_IN_PLACE, users.data(), CPU_SETSIZE, MPI_INT, MPI_SUM, comm_));
    if (known) share = 1e-9;  // against rounding down a whole number
    for (int core = 0; core < CPU_SETSIZE; ++core) share += CPU_ISSET(core, &allowed) ? 1.0 / users[core] : 0;
#endif
    return std::max(static_cast<int>(std::min(share, static_cast<double>(cgroup_cores()) / size_)), 1);
  }

  /// Ranks that disagree on what they solve would wait for each other's messages for ever, or return a
  /// mixture.
  void require_same(std::uint64_t count, const OutputShape& shape, std::uint64_t digest) const {
    std::uint64_t bounds[] = {count,  shape.row_bytes(), digest, ~count, ~std::uint64_t{shape.row_bytes()},
                              ~digest};
    check(MPI_Allreduce(MPI_IN_PLACE, bounds, 6, MPI_UINT64_T, MPI_MAX, comm_));
    if (bounds[0] != ~bounds[3] || bounds[1] != ~bounds[4] || bounds[2] != ~bounds[5]) {
      throw_invalid_argument(
          "the ranks differ in their trajectories or in what they save; give every rank the whole ensemble");
    }
  }

  void broadcast(void* data, std::size_t bytes, int root) const {
    in_pieces(bytes, [&](std::size_t offset, int count) {
      check(MPI_Bcast(static_cast<char*>(data) + offset, count, MPI_BYTE, root, comm_));
    });
  }

  /// Brings every rank's rows of one column to their places in rank 0's `whole`.
  void gather(const Storage& own, int column, std::uint64_t total, const Storage& whole, char* inbox) const {
    const std::size_t each = own.shape.bytes[column];
    for (int from = rank_; from < (rank_ == 0 ? size_ : rank_ + 1); ++from) {
      const RankPartition partition = partition_of(from);
      in_pieces(partition.size(total) * each, [&](std::size_t offset, int count) {
        if (rank_ != 0) return check(MPI_Send(own.column[column] + offset, count, MPI_BYTE, 0, 0, comm_));
        if (from != 0) check(MPI_Recv(inbox, count, MPI_BYTE, from, 0, comm_, MPI_STATUS_IGNORE));
        const char* piece = from == 0 ? own.column[column] + offset : inbox;
        for (std::size_t at = offset, end = offset + count; at < end;) {
          const std::size_t run = std::min(each - at % each, end - at);
          std::memcpy(whole.at(column, partition.index(at / each)) + at % each, piece + (at - offset), run);
          at += run;
        }
      });
    }
  }

 private:
  template <class Body>
  static void in_pieces(std::size_t bytes, Body body) {
    for (std::size_t offset = 0; offset < bytes; offset += piece_bytes)
      body(offset, static_cast<int>(std::min(piece_bytes, bytes - offset)));
  }

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
};

/// A hash of the save times and of evenly spaced trajectories, as far as the host can read them.
template <class Planned, class Source>
std::uint64_t digest_of(const Planned& plan, const Source& source) {
  constexpr std::uint64_t most_samples = Source::stored ? 1 << 20 : 256;
  std::uint64_t digest = 0;
  const auto add = [&](const auto* numbers, std::size_t count) {
    digest = digest * 31 +
             std::hash<std::string_view>{}({reinterpret_cast<const char*>(numbers), count * sizeof *numbers});
  };
  if (plan.times()) add(plan.times()->data(), plan.times()->size());
  bool readable = std::is_same_v<typename Planned::Backend, Cpu>;
  if constexpr (Source::stored) readable = !source.on_device;
  const std::uint64_t samples = readable ? std::min(source.count, most_samples) : 0;
  for (std::uint64_t n = 0; n < samples; ++n) {
    const std::uint64_t index = n + 1 == samples ? source.count - 1 : n * (source.count / samples);
    const auto& ivp = source(index, index);
    add(&ivp.t0, 1);
    add(&ivp.t1, 1);
    add(ivp.y0.data(), ivp.y0.size());
    add(ivp.p.data(), ivp.p.size());
  }
  return digest;
}

/// What each rank makes of the arguments. All throw if one refuses them, or if they differ between ranks.
template <class Planned, class Source>
struct AgreedTask {
  std::optional<Planned> plan;
  std::optional<Task<Source>> task;

  AgreedTask(const Ranks& ranks, const auto& f, const auto& trajectories, const auto& solver,
             const auto&... options) {
    std::uint64_t digest = 0;
    ranks.together([&] {
      task.emplace(plan.emplace(f, solver, options...).task(trajectories, options...));
      digest = digest_of(*plan, task->source);
    });
    ranks.require_same(task->count(), plan->shape(), digest);
  }
};

}  // namespace detail

/// An ensemble shared among MPI ranks, from `<odefuse/interop/mpi.hpp>`. All ranks make the same call.
namespace mpi {

/// This rank's part of its node: for `Cpu` its share of the cores, and for `Cuda` one of the GPUs. That GPU
/// becomes the calling thread's current one, so that what it allocates afterwards lands there.
/// @throws std::runtime_error if an MPI call fails
template <detail::OfKind<detail::Kind::Backend> Backend>
Backend backend_for(MPI_Comm comm) {
  MPI_Comm node = MPI_COMM_NULL;
  detail::Ranks::check(MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node));
  const detail::Ranks neighbours(node);
  detail::Ranks::check(MPI_Comm_free(&node));
  Backend backend;
  if constexpr (requires { Backend::devices(); }) {
    const int devices = Backend::devices();
    backend.device = neighbours.rank() % std::max(devices, 1);
    // Without a GPU it is the solve that says so.
    detail::Ranks(comm).together([&] {
      if (devices > 0) detail::Executor<Backend>::make_current(backend);
    });
  } else {
    backend.threads = neighbours.share_of_cores();
  }
  return backend;
}

/// odefuse::ensemble_solve across the ranks of `comm`, each of which passes the whole ensemble. Rank 0 gets
/// the whole result, with the bits of a single process's, and the others an empty one. `into` does not
/// compile.
/// @throws std::invalid_argument on every rank if their trajectories or saves differ
/// @throws std::runtime_error if an MPI call fails, or with the message of another rank that threw
template <class F, Trajectories Range, Solver S, detail::SolveOption... Options>
[[nodiscard]] auto ensemble_solve(MPI_Comm comm, const F& f, const Range& trajectories, const S& solver,
                                  const Options&... options) {
  using namespace detail;
  static_assert(check_arguments<IvpOf<Range>, F, Options...>());
  static_assert(count_of_kind<Kind::Destination, Options...> == 0,
                "odefuse: into() does not work across ranks");
  const Ranks ranks(comm);
  AgreedTask<Plan<IvpOf<Range>, F, S, Options...>, decltype(source_of(trajectories))> agreed(
      ranks, f, trajectories, solver, options...);
  auto& plan = *agreed.plan;
  const auto& task = *agreed.task;
  Storage whole;
  Storage own;
  Block inbox;
  ranks.together([&] {
    if (plan.shape().growing_paths())
      throw_invalid_argument(
          "across ranks, save_steps and save_dense need a capacity, as in save_dense(1000)");
    whole = Storage(plan.shape(), ranks.rank() == 0 ? task.count() : 0);
    inbox = allocate_block(ranks.rank() == 0 && ranks.size() > 1 ? Ranks::piece_bytes : 0);
  });
  ranks.together([&] { own = plan.solve(task, ranks.partition_of(ranks.rank())); });
  for (int column = 0; column < Column::count; ++column)
    ranks.gather(own, column, task.count(), whole, inbox.get());
  return plan.wrap(std::move(whole));
}

/// odefuse::ensemble_reduce across the ranks of `comm`, with the errors of mpi::ensemble_solve. Every rank
/// gets the reduction of the whole ensemble. The reducer must be trivially copyable.
template <class F, Trajectories Range, Solver S, std::copyable R, detail::SolveOption... Options>
[[nodiscard]] Reduction<R> ensemble_reduce(MPI_Comm comm, const F& f, const Range& trajectories,
                                           const S& solver, const R& empty, const Options&... options) {
  using namespace detail;
  static_assert(check_arguments<IvpOf<Range>, F, Options...>() && check_reduction<Options...>());
  static_assert(std::is_trivially_copyable_v<R>,
                "odefuse: across ranks, a reducer must be trivially copyable");
  const Ranks ranks(comm);
  AgreedTask<Plan<IvpOf<Range>, F, S, Options...>, decltype(source_of(trajectories))> agreed(
      ranks, f, trajectories, solver, options...);
  auto& plan = *agreed.plan;
  const auto& task = *agreed.task;
  Reduced<R> own;
  Reduced<R> theirs;
  Reduced<R> total;
  ranks.together([&] {
    own = reduce(plan, task, empty, ranks.partition_of(ranks.rank()));
    theirs = total = {std::vector<R>(own.slots.size(), empty), {}, own.shape};
  });
  for (int from = 0; from < ranks.size(); ++from) {
    Reduced<R>& part = from == ranks.rank() ? own : theirs;
    ranks.broadcast(part.slots.data(), part.slots.size() * sizeof(R), from);
    ranks.broadcast(&part.tally, sizeof part.tally, from);
    total.tally.merge(part.tally);
    ranks.together([&] {
      for (std::size_t j = 0; j < total.slots.size(); ++j) total.slots[j].merge(part.slots[j]);
    });
  }
  return Reduction<R>(std::move(total));
}

}  // namespace mpi
}  // namespace odefuse
