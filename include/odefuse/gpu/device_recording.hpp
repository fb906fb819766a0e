// Keeps the lists and programs of one recorded leg on a device, and true to what its functor reads there.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "odefuse/backend/executor.hpp"
#include "odefuse/gpu/device_pointers.hpp"
#include "odefuse/gpu/launch.hpp"
#include "odefuse/graph/kept_recording.hpp"
#include "odefuse/graph/replay.hpp"

namespace odefuse::detail {

template <class T, int N, int P, class F>
struct TapeLaunch {
  F f;
  TapeJob job;
};

inline constexpr std::size_t most_shared_call_bytes = 40 << 10;

/// What the one thread of block `number` does.
template <class T, int N, int P, class F>
ODEFUSE_DETAIL_INLINE void run_tape(const TapeLaunch<T, N, P, F>& launch, unsigned number) {
  Tape tape(launch.job, number, Program<T>::slot_of_p + P + N);
  Tape::current() = &tape;
  using Call = RecordedCall<T, N, P>;
  // On the stack, the driver would reserve it for every thread that the device could hold.
  constexpr bool shared = compiling_for_gpu && sizeof(Call) <= most_shared_call_bytes;
#if defined(__CUDA_ARCH__)
  __shared__ std::uint64_t words[shared ? sizeof(Call) / sizeof(std::uint64_t) + 1 : 1];
#else
  std::uint64_t* const words = nullptr;
#endif
  std::conditional_t<shared, Nothing, Call> own;
  Call& call = *static_cast<Call*>(shared ? static_cast<void*>(words) : &own);
  call.make(launch.f);
  for (int i = 0; i < N; ++i) tape.append({TapeEntry::output, node_of(call.dy[i]), 0, 0});
  tape.finish(TapeSegment::End::returns);
  Tape::current() = nullptr;
}

/// Vectors that are copied to a device together.
template <class Runtime>
class DeviceLists {
 public:
  /// `make(place)` is called twice, and `place(vector)` gives its address on the device the second time.
  template <class Make>
  auto upload(Runtime& runtime, Make make) {
    std::vector<char> copy;
    char* start = nullptr;
    const auto place = [&]<class X>(const std::vector<X>& list) {
      const std::size_t offset = copy.size();
      const auto* first = reinterpret_cast<const char*>(list.data());
      copy.insert(copy.end(), first, first + list.size() * sizeof(X));
      copy.resize(round_up(copy.size(), alignment));
      return start == nullptr ? list.data() : reinterpret_cast<const X*>(start + offset);
    };
    make(place);
    const std::size_t bytes = copy.size() + alignment;
    const std::shared_ptr<char> block = runtime.allocate(bytes);
    copy.resize(bytes);
    runtime.upload(block.get(), copy.data(), bytes);
    copy.clear();
    block_ = block;
    bytes_ = bytes;
    start = block.get();
    return make(place);
  }

  std::size_t bytes() const { return bytes_; }

 private:
  static constexpr std::size_t alignment = 16;

  std::shared_ptr<char> block_;
  std::size_t bytes_ = 0;
};

template <class Runtime, class T, int N, int P, class Team = Alone>
class DeviceRecording {
 public:
  using Plan = RecordedPlan<T, warp_size, ListedPlanOf<N, Team>>;

  DeviceRecording(Runtime& runtime, const AnalysisRequest& request)
      : runtime_(runtime),
        kept_(request, AnalysisTuning::max_program_cost_on_gpu),
        changes_(runtime.allocate(sizeof(Changes))) {}

  /// Where a branch throws on the host, it finds only the pattern.
  template <class F>
  Plan record(const F& f) {
    return with_replay(
        f, [&](const Replay<T>& replay) { return analyse(replay); },
        [&](const Recording<T>& /*trial*/) { return find_pattern(f); });
  }

  /// It has no outputs if the device cannot record `f`.
  template <class F>
  Recording<T> graph_of(const F& f) {
    const auto on_device = [](const Replay<T>& replay) {
      Recording<T> recording(Int<N>{}, Int<P>{}, replay);
      (void)replay.known_paths();  // for what it throws
      return recording;
    };
    return with_replay(f, on_device, [](Recording<T> trial) {
      trial.outputs.clear();
      return trial;
    });
  }

  /// Checks on the device whether `f` still matches its recording. An asynchronous call does not wait for the
  /// answer, and its kernel skips the outdated programs.
  template <class F>
  void update(const F& f, Plan& plan, Occasion occasion) {
    if (on_host_) {
      runtime_.synchronise();
      plan = find_pattern(f);
      return;
    }
    if (paths_ == 0) {
      // Without a program the kernel uses dual numbers, which are always current. Recording would allocate.
      if (occasion == Occasion::solve) plan = record(f);
      return;
    }
    runtime_.fill(check_.changes, 0, sizeof(Changes));
    runtime_.launch_tape(TapeLaunch<T, N, P, F>{f, check_}, paths_);
    if (occasion == Occasion::advance_async) return;
    Changes changes{};
    runtime_.synchronise();
    runtime_.download(&changes, check_.changes, sizeof changes);
    if (changes.constants != 0 || changes.operations != 0) plan = record(f);
  }

  /// Of the device's memory, so far.
  std::size_t most_bytes() const { return most_bytes_; }

 private:
  static constexpr int first_capacity = 256 * N;  ///< entries; a longer tape is recorded twice

  /// An inline solver may point to these for as long as its prepared solver lives.
  struct Lent {
    const LuLists* lists;
    DeviceLists<Runtime> copy;
    ListedPlan plan;
  };

  /// Has the device record a segment, and fetches it.
  struct Reader {
    Runtime& runtime;
    std::function<void(const TapeJob&)> launch;
    std::shared_ptr<char> tape = nullptr;
    int capacity = 0;

    TapeSegment operator()(const TapePath& path, std::vector<TapeEntry>& entries) {
      TapeSegment segment{{}, first_capacity, 0, {}, {}};
      TapeJob job{};
      do {
        if (segment.size > capacity) {
          capacity = segment.size;
          tape.reset();
          tape = runtime.allocate(sizeof segment + sizeof(TapeEntry) * capacity);
        }
        job = {path,
               reinterpret_cast<TapeSegment*>(tape.get()),
               reinterpret_cast<TapeEntry*>(tape.get() + sizeof segment),
               capacity,
               nullptr,
               nullptr,
               false};
        launch(job);
        runtime.synchronise();
        runtime.download(&segment, job.segment, sizeof segment);
        if (segment.end == TapeSegment::End::gives_up) segment.size = 0;
      } while (segment.size > capacity);
      entries.resize(segment.size);
      if (!entries.empty()) runtime.download(entries.data(), job.entries, sizeof(TapeEntry) * entries.size());
      return segment;
    }
  };

  /// It waits for the stream, whose earlier work may be writing what `f` reads.
  ///
  /// A branch that throws on the host may trap on the device, which would end the program's use of it. So
  /// the host goes through the branches first, if it can, and gives its recording to `instead` if one fails.
  template <class F, class Use, class Instead>
  auto with_replay(const F& f, Use use, Instead instead) {
    Reader reader{runtime_,
                  [&](const TapeJob& job) { runtime_.launch_tape(TapeLaunch<T, N, P, F>{f, job}, 1); }};
    Replay<T> replay(std::ref(reader));
    if (replay.branches() && !points_to_device<Runtime>(f)) {
      const Recording<T> trial(Int<N>{}, Int<P>{}, f);
      on_host_ = trial.may_throw || trial.outputs.empty();
      if (on_host_) return instead(trial);
      replay.rule_out_loops();
    }
    return use(replay);
  }

  /// The host's constants may not be the device's, so its programs are of no use.
  template <class F>
  Plan find_pattern(const F& f) {
    const auto& analysis = kept_.template update<P>(f);
    Plan plan{};
    static_cast<ListedPlan&>(plan) = analysis.template plan<Plan>(lend(*analysis.lu), in_place);
    plan.keeper = this;
    count_bytes();
    return plan;
  }

  Plan analyse(const Replay<T>& replay) {
    const auto& analysis = kept_.template update<P>(replay);
    const std::vector<KnownPath> paths = replay.known_paths();

    const ListedPlan lists = lend(*analysis.lu);
    TapeJob check{{},
                  nullptr,
                  nullptr,
                  0,
                  nullptr,
                  reinterpret_cast<Changes*>(changes_.get()),
                  replay.paths_depend_on_constants()};
    runtime_.fill(check.changes, 0, sizeof(Changes));
    Plan plan = programs_.upload(runtime_, [&](const auto& place) {
      check.known = place(paths);
      return analysis.template plan<Plan>(lists, place);
    });
    check_ = check;
    paths_ = plan.jacobian.slot_count + plan.values.slot_count > 0 ? paths.size() : 0;
    plan.may_branch = replay.branches();
    plan.changes = check.changes;
    plan.keeper = this;
    count_bytes();
    return plan;
  }

  void count_bytes() {
    std::size_t bytes = sizeof(Changes) + programs_.bytes();
    for (const Lent& lent : lent_) bytes += lent.copy.bytes();
    most_bytes_ = std::max(most_bytes_, bytes);
  }

  ListedPlan lend(const LuLists& lists) {
    const LuLists* key = lists.ops.empty() ? nullptr : &lists;  // `kept_` holds on to sparse ones.
    const auto found =
        std::find_if(lent_.begin(), lent_.end(), [&](const Lent& lent) { return lent.lists == key; });
    if (found != lent_.end()) return found->plan;
    Lent lent{key, {}, {}};
    if (key != nullptr)
      lent.plan = lent.copy.upload(runtime_, [&](const auto& place) { return plan_of(lists, place); });
    return lent_.emplace_back(std::move(lent)).plan;
  }

  Runtime& runtime_;
  KeptRecording<T, N, Team::size> kept_;
  std::shared_ptr<char> changes_;
  DeviceLists<Runtime> programs_;
  std::vector<Lent> lent_;
  TapeJob check_{};
  std::size_t paths_ = 0;  ///< that are checked
  std::size_t most_bytes_ = 0;
  bool on_host_ = false;
};

}  // namespace odefuse::detail
