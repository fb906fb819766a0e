// Runs one function on several threads, and brings an exception back to the caller.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#if defined(__linux__)
#include <sched.h>
#endif

#include "odefuse/host/cgroup.hpp"

namespace odefuse::detail {

/// The cores that this process may run on, which under a batch system are fewer than the machine's.
inline int allowed_cores() {
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::thread::hardware_concurrency() > 0 ? static_cast<int>(std::thread::hardware_concurrency()) : 1;
}

/// Those, within the job's quota of processor time, which is read once.
inline int usable_cores() {
  static const std::size_t quota = cgroup_cores();
  return static_cast<int>(std::min<std::size_t>(allowed_cores(), quota));
}

/// Helpers for the calling thread. Any of them may come late or never, so work must come from a common queue.
class ThreadPool {
 public:
  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { stop(); }

  /// Starts helpers that sleep between runs. Otherwise each run starts those that it recruits.
  void keep(int helpers) {
    kept_ = true;
    start(helpers);
  }
  bool kept() const { return kept_; }

  /// Calls `work(0)` here, which may `recruit`. The first exception sets `abandon`, and is thrown from here.
  template <class Work>
  void run(std::atomic<bool>& abandon, const Work& work) {
    run_erased(abandon, &work,
               [](const void* erased, int thread) { (*static_cast<const Work*>(erased))(thread); });
  }

  /// Has helpers call `work(1)` to `work(helpers)`, less those that an earlier call has asked for.
  ODEFUSE_DETAIL_COLD void recruit(int helpers) {
    int more = 0;
    {
      const std::lock_guard lock(mutex_);
      more = helpers - std::exchange(wanted_, helpers);
    }
    if (!kept_) return start(helpers);
    while (more-- > 0) wake_.notify_one();
  }

 private:
  using Call = void (*)(const void* work, int thread);

  ODEFUSE_DETAIL_COLD void run_erased(std::atomic<bool>& abandon, const void* work, Call call) {
    abandon_ = &abandon;
    work_ = work;
    call_ = call;
    attempt(0);
    {
      std::unique_lock lock(mutex_);
      wanted_ = joined_ = 0;
      if (kept_) idle_.wait(lock, [&] { return working_ == 0; });
    }
    if (!kept_) stop();
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  void attempt(int thread) {
    try {
      call_(work_, thread);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
      *abandon_ = true;
    }
  }

  ODEFUSE_DETAIL_COLD void serve() {
    std::unique_lock lock(mutex_);
    do {
      wake_.wait(lock, [&] { return stopping_ || joined_ < wanted_; });
      if (stopping_) return;
      const int thread = ++joined_;
      ++working_;
      lock.unlock();
      attempt(thread);
      lock.lock();
      if (--working_ == 0) idle_.notify_one();
    } while (kept_);
  }

  ODEFUSE_DETAIL_COLD void start(int helpers) {
    try {
      while (std::cmp_less(threads_.size(), helpers)) threads_.emplace_back([this] { serve(); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
                                          // Those that started do all the work.
    }
  }

  ODEFUSE_DETAIL_COLD void stop() {
    if (threads_.empty()) return;
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_all();
    for (std::thread& thread : threads_) thread.join();
    threads_.clear();
    stopping_ = false;
  }

  std::vector<std::thread> threads_;
  bool kept_ = false;
  std::atomic<bool>* abandon_ = nullptr;
  const void* work_ = nullptr;
  Call call_ = nullptr;

  std::mutex mutex_;  ///< guards what follows
  std::condition_variable wake_;
  std::condition_variable idle_;
  std::exception_ptr failure_;
  int wanted_ = 0;
  int joined_ = 0;
  int working_ = 0;
  bool stopping_ = false;
};

/// One run of a pool that recruits at once.
template <class Work>
void run_on_threads(int threads, std::atomic<bool>& abandon, const Work& work) {
  ThreadPool pool;
  pool.run(abandon, [&](int thread) {
    if (thread == 0) pool.recruit(threads - 1);
    work(thread);
  });
}

}  // namespace odefuse::detail
