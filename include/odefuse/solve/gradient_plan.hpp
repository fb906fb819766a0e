// Adds to a `Plan` what the backward pass of a gradient needs.
#pragma once

#include <algorithm>
#include <vector>

#include "odefuse/graph/transpose.hpp"
#include "odefuse/solve/check_gradient.hpp"
#include "odefuse/solve/entries_option.hpp"
#include "odefuse/solve/gradient_result.hpp"
#include "odefuse/solve/other_readers.hpp"
#include "odefuse/solve/plan.hpp"

namespace odefuse::detail {

template <class T, int M>
struct BufferCotangent {
  const T* numbers;
  std::size_t slots;

  ODEFUSE_HD const Vec<T, M>& operator()(std::uint64_t index, std::size_t slot,
                                         const Vec<T, M>& /*y*/) const {
    return reinterpret_cast<const Vec<T, M>*>(numbers)[index * slots + slot];
  }
};

template <class I, class F, class Spec, class Cotangent, class... Options>
class GradientPlan {
  using T = ScalarOf<I>;
  static constexpr int N = IvpShape<I>::states;
  static constexpr int P = IvpShape<I>::parameters;
  static constexpr int M = slot_width<I, Options...>();
  static constexpr bool buffered = MemoryRange<const Cotangent>;
  using Functor = std::conditional_t<buffered, BufferCotangent<T, M>, std::decay_t<Cotangent>>;
  using Landing = Setting<Kind::Landing, TableRows>;
  using Forward = Probed<I, Options...>;
  using Planned = Plan<Forward, F, Spec, CotangentOption<Functor>, Options..., Landing>;
  using Team = typename Planned::Core::Team;

 public:
  /// The derivative by one entry is a narrow bump in time, so steps land on every row unless the user says
  /// not.
  ODEFUSE_DETAIL_COLD GradientPlan(const F& f, const Spec& solver, const Cotangent& cotangent,
                                   const Options&... options)
      : entries_(find_option<Kind::Entries>(options..., EntriesOption{})),
        plan_(f, solver, {functor_of(cotangent)}, options...,
              land_on(entries_.owners.empty() ? TableRows::rough : TableRows::all)) {
    track_tables(find_option<Kind::Backend>(options..., Cpu{}));
    auto& observer = plan_.observer();
    if constexpr (moves_entries<ScalarOf<Forward>>) {
      if (find_option<Kind::Landing>(options..., land_on(TableRows::all)).value == TableRows::all)
        observer.twins = upload_twins(find_option<Kind::Entries>(options...));
    }
    std::int64_t rows = 2;
    int explicit_rows = 1;
    each_leg(plan_.integrator().solver, [&]<class Leg>(const Leg& leg) {
      auto& made = observer.pullbacks[Leg::index] = make_pullbacks(leg);
      rows = std::max<std::int64_t>(rows, 3 + made.kept_stages + Leg::Method::dense_terms);
      if (!Leg::Method::stiff) explicit_rows = std::max(explicit_rows, 1 + made.kept_stages);
    });
    for (std::size_t n = 0; n < tracked_.size(); ++n) {
      if (!tracked_[n].read)
        throw_invalid_argument("no right-hand side reads argument ", n, " of by_entries, counted from 0");
    }
    using Stack = CheckpointStack<T, N, Team>;
    const std::size_t bytes = find_option<Kind::Checkpoints>(options..., Checkpoints{}).bytes;
    if (bytes > most_checkpoint_bytes)
      throw_invalid_argument("Checkpoints::bytes = ", bytes, " is over the limit of ",
                             +most_checkpoint_bytes);
    const auto wanted = static_cast<std::int64_t>(bytes / chunk_bytes * chunk_size<T>);
    const std::int64_t usual =
        std::max(std::int64_t{Stack::size_with(1)} * std::min(usual_steps_per_state * N, +most_usual_steps),
                 std::int64_t{Stack::size_with(explicit_rows)} * least_usual_steps);
    const std::int64_t largest = Stack::size_with(static_cast<int>(rows));
    observer.pool.pages = lay_out_pages(std::max(bytes == 0 ? usual : wanted, largest), largest,
                                        chunk_size<T>, observer.pool.on_cpu ? PageLayout::most_pages : 1);
  }

  template <class Range>
  MemoryPlan memory(const Range& trajectories, const Cotangent& cotangent, const Options&... options) {
    return plan_.memory(task(trajectories, cotangent, options...));
  }

  template <class Range>
  Gradients<T, N, P> solve(const Range& trajectories, const Cotangent& cotangent, const Options&... options) {
    Gradients<T, N, P> result;
    Storage storage = plan_.solve(task(trajectories, cotangent, options...));
    drop_probe<ScalarOf<Forward>>(storage);
    result.solved_ = ResultAccess::make<decltype(result.solved_)>(std::move(storage), nullptr);
    std::vector<BlockGradient> tables;
    for (std::size_t n = 0; n < tracked_.size(); ++n) {
      const SharedBlock& block = entries_.owners[n].block;
      std::vector<OrderedSum> sums(block.bytes().size() / sizeof(T));
      plan_.executor().download(sums, tracked_[n].sums);
      tables.push_back({block, std::vector<double>(sums.size())});
      std::ranges::transform(sums, tables.back().by_numbers.begin(), &OrderedSum::value);
    }
    result.tables_ = std::make_shared<const std::vector<BlockGradient>>(std::move(tables));
    return result;
  }

 private:
  // The explicit steps that the default `Checkpoints` holds.
  static constexpr int usual_steps_per_state = 768;
  static constexpr int least_usual_steps = 4096;
  static constexpr int most_usual_steps = 36864;
  /// A CPU keeps the stages of an explicit step if a pullback costs more than this for each state, in the
  /// units of `ProgramTuning`. Below it they are computed again faster than they are stored.
  static constexpr std::int64_t cost_to_keep_stages = 200;
  static constexpr std::size_t most_checkpoint_bytes = std::size_t{1} << 40;

  const Functor& functor_of([[maybe_unused]] const Cotangent& cotangent) {
    if constexpr (buffered) {
      return own_;
    } else if constexpr (std::is_function_v<Cotangent>) {
      return own_ = cotangent;
    } else {
      return cotangent;  // NOLINT(bugprone-return-const-ref-from-parameter): it is the caller's own functor.
    }
  }

  template <class Range>
  auto task(const Range& trajectories, [[maybe_unused]] const Cotangent& cotangent,
            const Options&... options) {
    auto made = plan_.task(trajectories, options...);
    if constexpr (buffered) {
      const auto buffer = locate(cotangent);
      const std::size_t slots = plan_.shape().slots;
      const std::size_t each = slots * sizeof(Vec<T, M>) / sizeof *buffer.data;
      if (buffer.size != each * made.count()) {
        throw_invalid_argument("the buffer of cotangents has ", buffer.size, " elements; it needs ", each,
                               " for each of ", made.count(), " trajectories");
      }
      const T* numbers = reinterpret_cast<const T*>(buffer.data);
      if (!plan_.executor().on_device("the cotangents are", buffer) && Planned::Runner::on_gpu)
        numbers =
            plan_.executor().upload("cotangents", std::vector(numbers, numbers + made.count() * slots * M));
      plan_.observer().what.cotangent = FunctorRef<Functor>(Functor{numbers, slots});
    }
    return made;
  }

  template <class Backend>
  void track_tables(const Backend& backend) {
    for (const auto& [block, entry_bytes] : entries_.owners) {
      if (entry_bytes != sizeof(T))
        throw_invalid_argument("the entries of a table in by_entries must have the number type of the Ivp");
      const TableHandle handle = block.handle(backend);
      const OtherReaders<Forward> others{handle.host_block};
      others.refuse(plan_.integrator().parts);
      others.refuse(plan_.integrator().solver);
      const std::size_t count = block.bytes().size() / sizeof(T);
      require_memory(2 * count * sizeof(OrderedSum), "the gradient by a table", "thin it out");
      const OrderedSum* sums = plan_.executor().upload("sums for tables", std::vector<OrderedSum>(count));
      for (const TrackedBlock& other : tracked_) {
        if (other.host == handle.host_block) throw_invalid_argument("by_entries names a table twice");
      }
      tracked_.push_back({handle.host_block, handle.device_block, const_cast<OrderedSum*>(sums)});
    }
  }

  const EntryTwin* upload_twins(const ProbedEntriesOption& option) {
    TwinEntries twins;
    std::vector<EntryTwin> list(tracked_.size() + 1);
    for (std::size_t n = 0; n < tracked_.size(); ++n)
      list[n] = {tracked_[n].host, tracked_[n].device,
                 plan_.executor().upload("twins of tables", option.make_twins[n](twins).bytes())};
    return plan_.executor().upload("twins of tables", std::move(list));
  }

  template <class Function>
  void refuse_plain_reads(const Function& f, const Recording<T>& recording) {
    for (std::size_t n = 0; n < tracked_.size(); ++n) {
      if (!plan_.executor().template reads_plainly<T, N, P>(f, recording, tracked_[n].host)) continue;
      throw_invalid_argument(
          "the right-hand side reads argument ", n,
          " of by_entries, counted from 0, at plain numbers, which gives a constant; with X = "
          "of::Number<decltype(dy)>, write array.at<X>(i) or table(X(x))");
    }
  }

  template <class Leg>
  LegPullbacks<T, Team> make_pullbacks(const Leg& leg) {
    using Method = typename Leg::Method;
    using Stepper = typename Leg::template Stepper<T, 1>;
    const auto& f = *leg.system.f;
    using Function = std::remove_cvref_t<decltype(f)>;
    constexpr bool cpu = decltype(plan_.observer().pool)::on_cpu;
    static_assert(Differentiable<Function, I>,
                  "odefuse: a gradient needs a generic right-hand side in every leg");
    auto& executor = plan_.executor();
    const Recording<T> recording = executor.template graph_of<T, N, P>(f);
    if (recording.outputs.empty())
      throw_invalid_argument("a gradient needs the recorded right-hand side, but ",
                             explain(recording.why_not));
    refuse_plain_reads(f, recording);
    using Lists = PullbackLists<T, Team>;
    const auto transposer = [&](int stages) {
      return Transposer<T, Team>(recording, stages, target_by_parameters<typename Leg::System>, cpu,
                                 tracked_);
    };
    const Lists whole = transposer(0).product(true, Method::stiff ? 0 : Method::stage_times);
    // A Rosenbrock step contains the Jacobian.
    const Lists other = !Method::stiff     ? Lists{}
                        : Method::iterates ? transposer(0).product(false)
                                           : transposer(Method::stages).curvature();
    const auto place = [&](const auto& list) {
      return executor.upload("the transposed right-hand side", list);
    };
    int kept_stages = Stepper::kept_stages;
    if constexpr (cpu && !Method::stiff) {
      if (whole.program.stage[Program<T>::of_y].cost > cost_to_keep_stages * N)
        kept_stages = Stepper::inner_slopes;
    }
    return {whole.view(place), other.view(place), kept_stages};
  }

  std::conditional_t<buffered || std::is_function_v<Cotangent>, Functor, Nothing> own_{};
  TwinScope scope_;
  EntriesOption entries_;
  std::vector<TrackedBlock> tracked_;
  Planned plan_;
};

}  // namespace odefuse::detail
