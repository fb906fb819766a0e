// Solves an ensemble in batches of bounded size, and folds each batch into reducers.
#pragma once

#include <algorithm>
#include <atomic>
#include <vector>

#include "odefuse/results/reducers.hpp"
#include "odefuse/solve/plan.hpp"

namespace odefuse {
namespace detail {

template <class R>
struct Reduced {
  std::vector<R> slots;
  Tally tally;
  OutputShape shape;
};

struct ReductionTuning {
  static constexpr std::uint64_t least_batch_rows = 64;
  static constexpr int pieces = 64;  ///< of a batch, which threads fold; it fixes the order of summation
  static constexpr std::size_t least_slots_in_piece = 8;
  static constexpr std::size_t least_values_for_threads = 4096;
};

/// Folds the batches on the host. Each is cut into the same parts however many threads fold them, so sums do
/// not depend on that number.
template <class Planned, class Source, class R>
void fold_on_host(Planned& plan, const Task<Source>& task, const R& empty, const RankPartition& partition,
                  Reduced<R>& reduced, Monitor& monitor) {
  using S = typename Planned::Scalar;
  using Tuning = ReductionTuning;
  const OutputShape& shape = plan.shape();
  const std::uint64_t rows = partition.size(task.count());
  const std::uint64_t batch =
      std::min(rows, std::max<std::uint64_t>(Planned::Runner::reduction_bytes / shape.row_bytes(),
                                             Tuning::least_batch_rows));
  const std::size_t slots = shape.slots;
  const std::size_t slot_groups =
      std::clamp<std::size_t>(slots / Tuning::least_slots_in_piece, 1, Tuning::pieces);
  const std::size_t parts = Tuning::pieces / slot_groups;
  require_memory(parts * slots * sizeof(R), "the reducers", "save fewer times");
  std::vector<R> partial(parts * slots, empty);
  std::vector<Tally> tallies(parts);
  Storage storage(shape, batch);
  const auto* records = reinterpret_cast<const Record<S>*>(storage.column[Column::records]);
  const auto* values = reinterpret_cast<const typename Planned::Slot*>(storage.column[Column::values]);

  std::uint64_t first = 0;
  for (std::uint64_t count = 0; first < rows && !monitor.abandon; first += count) {
    count = std::min(batch, rows - first);
    plan.run(task, {count, first, partition}, storage, monitor);
    const auto fold = [&](std::size_t part, std::size_t group) {
      const std::size_t low = slots * group / slot_groups;
      const std::size_t high = slots * (group + 1) / slot_groups;
      R* kept = partial.data() + part * slots;
      std::vector<R> own(std::make_move_iterator(kept + low),
                         std::make_move_iterator(kept + high));  // off shared cache lines
      Tally tally;
      for (std::uint64_t row = count * part / parts; row < count * (part + 1) / parts; ++row) {
        const Record<S>& record = records[row];
        if (group == 0) tally.add(partition.index(first + row), record, slots);
        if (!is_ok(record.status)) continue;
        const std::size_t end = std::min<std::size_t>(high, record.first_saved + record.saved);
        for (auto j = std::max<std::size_t>(low, record.first_saved); j < end; ++j)
          own[j - low].add(values[row * slots + j]);
      }
      std::move(own.begin(), own.end(), kept + low);
      if (group == 0) tallies[part].merge(tally);
    };
    std::atomic<std::size_t> next = 0;
    const bool few = count * slots < Tuning::least_values_for_threads;
    run_on_threads(few ? 1 : std::min(plan.executor().host_threads(), Tuning::pieces), monitor.abandon,
                   [&](int /*thread*/) {
                     for (std::size_t piece = next++; piece < parts * slot_groups; piece = next++)
                       fold(piece / slot_groups, piece % slot_groups);
                   });
  }

  reduced.tally.add_not_run(rows - first);
  for (std::size_t part = 0; part < parts; ++part) {
    reduced.tally.merge(tallies[part]);
    for (std::size_t j = 0; j < slots; ++j) reduced.slots[j].merge(partial[part * slots + j]);
  }
}

template <class Planned, class Source, class R>
Reduced<R> reduce(Planned& plan, const Task<Source>& task, const R& empty,
                  const RankPartition& partition = {}) {
  static_assert(Reducer<R, typename Planned::Slot>,
                "odefuse: a reducer must be copyable, with add(const Vec&) for a slot and merge(other)");
  const std::uint64_t rows = partition.size(task.count());
  require_memory(plan.shape().slots * sizeof(R), "the reducers", "save fewer times");
  Reduced<R> reduced{std::vector<R>(plan.shape().slots, empty), {}, plan.shape()};
  Monitor monitor(task.progress, rows);
  bool folded = false;
  if constexpr (Planned::Runner::on_gpu && reduces_on_device<R>) {
    static_assert(std::is_trivially_copyable_v<R>,
                  "odefuse: on a device, a reducer must be trivially copyable");
    detail::check_slot<typename Planned::Slot>(empty);
    folded = plan.executor().fold(plan.config(), task.source, task.job({rows, 0, partition}), empty,
                                  reduced.slots, reduced.tally, monitor);
  }
  if (!folded) fold_on_host(plan, task, empty, partition, reduced, monitor);
  monitor.finish();
  return reduced;
}

template <class... Options>
constexpr bool check_reduction() {
  constexpr bool fits =
      count_of_kind<Kind::Destination, Options...> + count_of_kind<Kind::Path, Options...> == 0;
  static_assert(fits,
                "odefuse: a reduction keeps no trajectory, so it takes neither into() nor save_steps() or "
                "save_dense()");
  return fits;
}

}  // namespace detail

/// What `ensemble_reduce` returns: one reducer for each slot, and the count of each status.
template <class R>
class Reduction {
 public:
  /// @private
  explicit Reduction(detail::Reduced<R> reduced) : reduced_(std::move(reduced)) {}

  /// The number of trajectories.
  std::uint64_t size() const { return reduced_.tally.total(); }
  /// The number of saves of each trajectory.
  std::size_t slots() const { return reduced_.slots.size(); }
  /// The reducer that took in this slot of every trajectory that is ok.
  /// @throws std::out_of_range unless `slot < slots()`
  const R& at(std::size_t slot) const { return reduced_.slots.at(slot); }

  /// Whether every trajectory reached its end or was stopped by an event.
  bool ok() const { return reduced_.tally.good() == size(); }
  /// The number of trajectories that ended with `status`.
  std::uint64_t count(Status status) const { return reduced_.tally.count(status); }
  /// As `Result::summary`.
  std::string summary() const { return reduced_.tally.describe(reduced_.shape); }

 private:
  detail::Reduced<R> reduced_;
};

/// Solves an ensemble without storing it. Each slot of each trajectory that is ok is added to that slot's
/// copy of the `Reducer` `empty`, so memory does not grow with the ensemble. After a GPU's solve a
/// reducer runs there if it `reduces_on_device`, and otherwise on the host.
///
/// The other arguments and the errors are those of `ensemble_solve`. `into`, `save_steps` and `save_dense` do
/// not compile.
template <class F, Trajectories Range, Solver S, std::copyable R, detail::SolveOption... Options>
[[nodiscard]] Reduction<R> ensemble_reduce(const F& f, const Range& trajectories, const S& solver,
                                           const R& empty, const Options&... options) {
  if constexpr (detail::check_arguments<detail::IvpOf<Range>, F, Options...>() &&
                detail::check_reduction<Options...>()) {
    detail::Plan<detail::IvpOf<Range>, F, S, Options...> plan(f, solver, options...);
    return Reduction<R>(detail::reduce(plan, plan.task(trajectories, options...), empty));
  } else {
    return Reduction<R>({});
  }
}

}  // namespace odefuse
