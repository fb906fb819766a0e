// One call of the library: its arguments checked and prepared for a backend, ready to be planned or run.
#pragma once

#include <utility>
#include <vector>

#include "odefuse/cpu/backend.hpp"
#include "odefuse/options/trajectories.hpp"
#include "odefuse/results/result.hpp"
#include "odefuse/solve/make_config.hpp"

namespace odefuse::detail {

template <class F, class Range, class Spec, class... Options>
class Request {
  using I = IvpOf<Range>;
  using Backend =
      std::remove_cvref_t<decltype(find_option<Kind::Backend>(std::declval<Options>()..., Cpu{}))>;
  using Config =
      decltype(make_config<I>(std::declval<const F&>(), std::declval<const Spec&>(),
                              std::declval<Executor<Backend>&>(), std::declval<const Options&>()...));

 public:
  using Scalar = ScalarOf<I>;
  using Slot = Vec<Scalar, Config::Output::M>;
  using Solved = Result<Scalar, Config::N, Config::Output::M>;
  static constexpr std::size_t reduction_bytes = Executor<Backend>::reduction_bytes;

  ODEFUSE_DETAIL_COLD Request(const F& f, const Range& trajectories, const Spec& solver,
                              const Options&... options)
      : executor_(find_option<Kind::Backend>(options..., Cpu{})),
        config_(make_config<I>(f, solver, executor_, options...)),
        source_(source_of(trajectories)),
        shape_(shape_of(config_)),
        progress_(find_option<Kind::Progress>(options..., ProgressOption{})) {
    if constexpr (decltype(source_)::stored) {
      source_.on_device = executor_.on_device("the trajectories are", locate(trajectories));
    } else {
      executor_.hold(trajectories.make);
    }
    if constexpr (Config::Output::has_output_times && !Config::Output::own_grid)
      times_ = find_option<Kind::SaveTimes>(options...).value;
    if constexpr (count_of_kind<Kind::Destination, Options...> > 0)
      aim_at(find_option<Kind::Destination>(options...).value);
  }

  std::uint64_t count() const { return source_.count; }
  const OutputShape& shape() const { return shape_; }
  const std::vector<double>& times() const { return times_; }
  const ProgressOption& progress() const { return progress_; }
  int host_threads() const { return executor_.host_threads(); }

  ODEFUSE_DETAIL_COLD MemoryPlan plan() {
    MemoryPlan output;
    plan_output(output, shape_, count(), destination_);
    add_item(output.output, output.output_bytes, column_names[Column::times], times_.size() * sizeof(double));
    MemoryPlan plan = executor_.plan(config_, source_, job({}, 0, count()));
    plan.output = output.output;
    plan.output_bytes = output.output_bytes;
    return plan;
  }

  /// Solves `rows` trajectories of a share, from position `first`, into the first rows of `storage`.
  void run(const RankPartition& partition, std::uint64_t first, std::uint64_t rows, Storage& storage,
           Monitor& monitor) {
    if (monitor.watched()) storage.blank(Column::records, 0, rows);
    executor_.run(config_, source_, job(partition, first, rows), storage, monitor);
    if (monitor.abandon) clear_unfinished<Scalar>(storage, rows);
  }

  ODEFUSE_DETAIL_COLD Storage solve(const RankPartition& partition = {}) {
    const std::uint64_t rows = partition.size(count());
    Storage storage(shape_, rows, destination_);
    Monitor monitor(progress_, rows);
    run(partition, 0, rows, storage, monitor);
    monitor.finish();
    return storage;
  }

  ODEFUSE_DETAIL_COLD Solved wrap(Storage storage) {
    return ResultAccess::make<Solved>(std::move(storage), std::move(times_));
  }

 private:
  Job job(const RankPartition& partition, std::uint64_t first, std::uint64_t rows) const {
    return {{rows, first, partition}, destination_, static_cast<bool>(progress_.callback)};
  }

  template <class X>
  void aim_at(const Located<X>& buffer) {
    static_assert(
        std::is_same_v<X, Slot> || std::is_same_v<X, Scalar>,
        "odefuse: the buffer of into() must hold the Ivp's number type, or a Vec of it for each slot");
    const std::size_t each = shape_.bytes[Column::values] / sizeof(X);
    if (each > 0 ? buffer.size % each != 0 || buffer.size / each != count() : buffer.size != 0) {
      throw_invalid_argument("the buffer of into() has ", buffer.size, " elements; it needs ", each,
                             " for each of ", count(), " trajectories");
    }
    destination_ = {buffer.data, executor_.on_device("the buffer of into() is", buffer)};
  }

  Executor<Backend> executor_;
  Config config_;
  decltype(source_of(std::declval<const Range&>())) source_;
  OutputShape shape_;
  ProgressOption progress_;
  std::vector<double> times_;
  Destination destination_;
};

}  // namespace odefuse::detail
