// A device made of host memory, under the CUDA backend's own launcher.
#pragma once

#include <atomic>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "odefuse/gpu/launcher.hpp"
#include "tests/support/emulated_team.hpp"

struct EmulatedGpu {
  using OptionKind = odefuse::detail::Kind::Backend;

  std::size_t memory_limit = 0;
  std::size_t resident_threads = 64;
  std::size_t stack_bytes = 0;
  int device = 0;

  static int devices() { return 2; }

  /// What has happened on the device, for tests to read and reset.
  struct Ledger {
    std::size_t bytes = 0;
    std::size_t peak_bytes = 0;
    std::size_t downloaded_bytes = 0;
    int allocations = 0;
    int launches = 0;
    int overlapped_copies = 0;  ///< made while a kernel was in the queue
    int current_device = -1;
    std::map<const void*, int> spaces = {};   ///< arrays of a test's that count as being on a device
    std::function<void()> earlier_work = {};  ///< on the caller's stream
  };
  static Ledger& ledger() {
    static Ledger instance;
    return instance;
  }
};

/// Like a real stream, it runs what is queued only when it is waited for, so a missing wait shows.
class EmulatedRuntime {
 public:
  template <int Size>
  using Team = EmulatedTeam;

  struct Scope {
    explicit Scope(const EmulatedRuntime& /*runtime*/) {}
  };

  explicit EmulatedRuntime(const EmulatedGpu& gpu) : gpu_(gpu) {
    if (EmulatedGpu::ledger().earlier_work)
      queue_.push_back(std::exchange(EmulatedGpu::ledger().earlier_work, {}));
  }

  static int device_of(const EmulatedGpu& gpu) { return gpu.device; }
  static void make_current(const EmulatedGpu& gpu) { EmulatedGpu::ledger().current_device = gpu.device; }
  int device() const { return gpu_.device; }

  static int space_of(const void* pointer) {
    const auto& spaces = EmulatedGpu::ledger().spaces;
    return spaces.contains(pointer) ? spaces.at(pointer) : odefuse::detail::host_space;
  }

  static bool reaches(const void* pointer) { return EmulatedGpu::ledger().spaces.contains(pointer); }

  static std::size_t usable_bytes() { return std::size_t{1} << 32; }

  static std::shared_ptr<char> allocate(std::size_t bytes) {
    EmulatedGpu::Ledger& ledger = EmulatedGpu::ledger();
    ++ledger.allocations;
    ledger.peak_bytes = std::max(ledger.peak_bytes, ledger.bytes += bytes);
    char* block = odefuse::detail::allocate_block(bytes).release();
    std::memset(block, 0x55, bytes);
    return {block, [bytes](char* freed) {
              EmulatedGpu::ledger().bytes -= bytes;
              odefuse::detail::FreeBlock{}(freed);
            }};
  }

  static void upload(void* to, const void* from, std::size_t bytes) { std::memcpy(to, from, bytes); }

  void download(void* to, const void* from, std::size_t bytes) const {
    EmulatedGpu::ledger().overlapped_copies += queue_.empty() ? 0 : 1;
    fetch(gpu_.device, to, from, bytes);
  }

  static void fetch(int /*device*/, void* to, const void* from, std::size_t bytes) {
    EmulatedGpu::ledger().downloaded_bytes += bytes;
    std::memcpy(to, from, bytes);
  }

  static void pin(std::size_t /*longest_copy*/) {}

  void fill(void* to, int byte, std::size_t bytes) {
    queue_.emplace_back([=] { std::memset(to, byte, bytes); });
  }

  /// A warp of one thread. It takes no more than its share from the queue, so that every thread's workspace
  /// is used.
  struct Warp {
    static constexpr unsigned everyone = 1;
    std::uint64_t share;
    std::uint64_t take_row(odefuse::detail::LaunchCounts& counts) {
      return share-- == 0 ? ~std::uint64_t{0} : odefuse::detail::add_atomically(counts.taken, 1);
    }
    static unsigned ballot(unsigned /*threads*/, bool vote) { return vote ? 1 : 0; }
    static int count(unsigned threads) { return static_cast<int>(threads); }
    static void meet() {}
  };

  /// Neighbours in a warp run at the same time, on two host threads.
  template <class Launch>
  void launch_threads(const Launch& arguments, std::size_t threads) {
    ++EmulatedGpu::ledger().launches;
    queue_.emplace_back([=] {
      std::atomic<unsigned> next = 0;
      std::atomic<bool> failed = false;
      odefuse::detail::run_on_threads(arguments.numbering.rows > 1 ? 2 : 1, failed, [&](int /*host_thread*/) {
        for (unsigned thread = next++; thread < threads; thread = next++) {
          odefuse::detail::thread_on_host = thread;
          odefuse::detail::Parked<decltype(arguments.config)> parked;
          odefuse::detail::run_thread(arguments, thread, Warp{arguments.numbering.rows / threads + 1},
                                      parked);
        }
      });
    });
  }

  /// The last team takes every trajectory.
  template <class Launch>
  void launch_teams(const Launch& arguments, const odefuse::detail::TeamLayout& layout, unsigned teams,
                    std::size_t shared_bytes) {
    ++EmulatedGpu::ledger().launches;
    queue_.emplace_back([=] {
      const auto shared = odefuse::detail::allocate_block(shared_bytes + 1);
      std::memset(shared.get(), 0x55, shared_bytes);
      EmulatedTeam::run(shared.get(),
                        [&] { odefuse::detail::run_team_member(arguments, layout, teams - 1); });
    });
  }

  /// Backward, as no job may count on an order.
  template <class Job>
  void launch_each(const Job& job, std::size_t count) {
    queue_.emplace_back([=] {
      for (std::size_t n = count; n > 0; --n) job(n - 1);
    });
  }

  template <class Launch>
  void launch_tape(const Launch& arguments, std::size_t paths) {
    queue_.emplace_back([=] {
      for (unsigned path = 0; path < paths; ++path) {
        odefuse::detail::WhyDense why{};
        odefuse::detail::PathWalker::walk(why, [&] { odefuse::detail::run_tape(arguments, path); });
        odefuse::detail::Tape::current() = nullptr;
      }
    });
  }

  void mark(int which) { marks_[which] = done_ + queue_.size(); }

  void wait(int which) { run_until(marks_[which]); }
  void synchronise() { run_until(done_ + queue_.size()); }
  void drain() { queue_.clear(); }

  template <class Config, class Source>
  odefuse::detail::KernelFacts describe_threads() const {
    return {gpu_.resident_threads, gpu_.stack_bytes};
  }

  template <class Config, class Source>
  odefuse::detail::KernelFacts describe_teams(std::size_t /*shared_bytes*/) const {
    return {gpu_.resident_threads / odefuse::detail::warp_size, gpu_.stack_bytes};
  }

 private:
  void run_until(std::size_t count) {
    for (; done_ < count; ++done_) {
      queue_.front()();
      queue_.pop_front();
    }
  }

  EmulatedGpu gpu_;
  std::deque<std::function<void()>> queue_;
  std::size_t done_ = 0;
  std::size_t marks_[2] = {};
};

/// Host threads are slow to meet, so only `one_warp` brings a team.
struct TeamsOnRequest {
  static constexpr bool gives_team(int /*states*/, odefuse::detail::Teamwork wanted) {
    return wanted == odefuse::detail::Teamwork::always;
  }
};

template <>
class odefuse::detail::Executor<EmulatedGpu> : public Launcher<EmulatedGpu, EmulatedRuntime, TeamsOnRequest> {
 public:
  using Launcher::Launcher;
};
