// The executor of a GPU backend. It reaches the device through `Runtime` alone (see runtime.cuh), so the same
// logic runs on the host in tests.
#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <vector>

#include "odefuse/backend/executor.hpp"
#include "odefuse/gpu/cell_launcher.hpp"
#include "odefuse/gpu/chunk_runner.hpp"
#include "odefuse/gpu/device_recording.hpp"
#include "odefuse/host/threads.hpp"

namespace odefuse::detail {

template <class Backend, class Runtime, class Choice = TeamTuning>
class Launcher {
  using Scope = typename Runtime::Scope;

 public:
  static constexpr bool on_gpu = true;
  static constexpr int stride = warp_size;
  static constexpr std::size_t reduction_bytes = std::size_t{1} << 30;

  template <int States, Teamwork Wanted>
  using Team = std::conditional_t<Choice::gives_team(States, Wanted),
                                  typename Runtime::template Team<team_size(States)>, Alone>;

  explicit Launcher(const Backend& backend) : backend_(backend), device_(backend) {
    backend_.device = runtime_.device();
  }

  /// It names its GPU, whichever is the current one by now.
  const Backend& backend() const { return backend_; }

  static int memory_space(const Backend& backend) { return Runtime::device_of(backend); }

  static void make_current(const Backend& backend) { Runtime::make_current(backend); }

  static std::shared_ptr<const void> upload_table(const Backend& backend, const void* data,
                                                  std::size_t bytes) {
    Runtime runtime(backend);
    return DeviceTables::enter(copy(runtime, data, bytes));
  }

  static int host_threads() { return usable_cores(); }
  static void keep() {}

  template <class X>
  const X* upload(const char* purpose, const std::vector<X>& array) {
    if (array.empty()) return nullptr;
    add_workspace(device_.held, purpose, array.size() * sizeof(X));
    arrays_.push_back(copy(runtime_, array.data(), array.size() * sizeof(X)));
    return static_cast<const X*>(arrays_.back().get());
  }

  template <class X>
  void download(std::vector<X>& array, const X* uploaded) {
    const Scope scope(runtime_);
    runtime_.download(array.data(), uploaded, array.size() * sizeof(X));
  }

  template <class X>
  bool on_device(const char* subject, const Located<X>& range) const {
    const Scope scope(runtime_);
    const int space = range.size == 0 ? host_space : runtime_.space_of(range.data);
    require_same_device(subject, space, runtime_.device());
    return range.device_type || space != host_space;
  }

  template <class F>
  FunctorRef<F> hold(const F& f) const {
    static_assert(
        FunctorRef<F>::portable,
        "odefuse: a functor for a GPU must be a trivially copyable object; hold a TableView or a device "
        "pointer in place of a container");
    const std::optional<int> space = find_foreign_view(f, runtime_.device());
    if (space == host_space)
      throw_invalid_argument(
          "a functor holds a table view for the host, which a GPU cannot read; use table.view(Cuda{})");
    if (space) {
      throw_invalid_argument("a functor holds a table view for GPU ", *space, ", and the solve runs on GPU ",
                             runtime_.device(), "; give table.view the same backend as the solve");
    }
    return FunctorRef<F>(f);
  }

  template <class T, int N, int P, class Members, class F>
  auto record(const F& f, const AnalysisRequest& request) {
    const Scope scope(runtime_);
    const auto kept = std::make_shared<DeviceRecording<Runtime, T, N, P, Members>>(runtime_, request);
    arrays_.push_back(kept);
    const auto plan = kept->record(f);
    add_workspace(device_.held, "the recorded right-hand side", kept->most_bytes());
    return plan;
  }

  template <class T, int N, int P, class F>
  Recording<T> graph_of(const F& f) {
    const Scope scope(runtime_);
    return DeviceRecording<Runtime, T, N, P>(runtime_, {}).graph_of(f);
  }

  /// A device has no storage for `PlainReads`. So it records a copy whose views of `block` give NaN.
  template <class T, int N, int P, class F>
  bool reads_plainly(const F& f, const Recording<T>& recording, const void* block) {
    const F copy = detail::blanked_copy(f, block);
    return !(graph_of<T, N, P>(copy).graph.nodes == recording.graph.nodes);
  }

  template <class System>
  void record_again(System& system, Occasion occasion) {
    const Scope scope(runtime_);
    auto& kept = *static_cast<
        DeviceRecording<Runtime, typename System::T, System::N, System::P, typename System::Team>*>(
        system.plan.keeper);
    const std::size_t before = kept.most_bytes();
    kept.update(*system.f, system.plan, occasion);
    if (kept.most_bytes() > before)
      add_workspace(device_.held, "the recorded right-hand side", kept.most_bytes() - before);
  }

  template <class Config, class Source>
  MemoryPlan plan(const Config& config, const Source& source, const Job& job) {
    const Scope scope(runtime_);
    return ChunkRunner(device_, config, source, job).plan();
  }

  template <class Config, class Source>
  void run(const Config& config, const Source& source, const Job& job, Storage& storage, Monitor& monitor) {
    const Scope scope(runtime_);
    ChunkRunner(device_, config, source, job).solve(storage, monitor);
  }

  /// Solves into `slots`, which are empty reducers. Returns false if the device has no room for those.
  template <class Config, class Source, class R>
  bool fold(const Config& config, const Source& source, const Job& job, const R& empty, std::vector<R>& slots,
            Tally& tally, Monitor& monitor) {
    const Scope scope(runtime_);
    const auto reducers = Partials<R>::sized(job.rows, slots.size(), device_.memory_limit);
    const auto tallies = Partials<Tally>::sized(job.rows, 1, device_.memory_limit);
    if (job.rows == 0 || reducers.parts == 0 || tallies.parts == 0) return false;
    std::optional<ChunkRunner<Runtime, Config, Source>> runner;
    try {
      runner.emplace(device_, config, source, job, reducers.bytes() + tallies.bytes());
    } catch (const std::invalid_argument&) {
      return false;  // If the solve does not fit without them either, it says so then.
    }
    runner->fold(reducers, tallies, empty, slots.data(), tally, monitor);
    return true;
  }

  template <class Integrator, class I>
  void advance(const Integrator& integrator, const CellSource<I>& source, bool asynchronous) {
    const Scope scope(runtime_);
    cells_.launch(integrator, source, asynchronous);
  }

  std::uint64_t wait() {
    const Scope scope(runtime_);
    return cells_.wait();
  }

 private:
  static std::shared_ptr<const void> copy(Runtime& runtime, const void* data, std::size_t bytes) {
    const Scope scope(runtime);
    const std::shared_ptr<char> block = runtime.allocate(bytes);
    runtime.upload(block.get(), data, bytes);
    return block;
  }

  Backend backend_;
  DeviceResources<Runtime> device_;
  Runtime& runtime_ = device_.runtime;
  CellLauncher<Runtime> cells_{device_};
  std::vector<std::shared_ptr<const void>> arrays_;
};

}  // namespace odefuse::detail
