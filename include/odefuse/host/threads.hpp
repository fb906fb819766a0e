// Runs one function on several threads, and brings an exception back to the caller.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <system_error>
#include <thread>
#include <vector>

#if defined(__linux__)
#include <sched.h>
#endif

#include "odefuse/core/config.hpp"

namespace odefuse::detail {

/// The cores that this process may run on, which under a batch system are fewer than the machine's.
inline int usable_cores() {
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::thread::hardware_concurrency() > 0 ? static_cast<int>(std::thread::hardware_concurrency()) : 1;
}

/// Calls `work(0)` here and `work(1)` onward on threads of their own, as many as the system will start, so
/// the calls must take their work from a common queue. The first exception sets `abandon`.
ODEFUSE_DETAIL_COLD inline void run_on_threads(int threads, std::atomic<bool>& abandon,
                                               const std::function<void(int)>& work) {
  std::exception_ptr failure;
  std::atomic_flag failed;
  const auto guarded = [&](int thread) {
    try {
      work(thread);
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
      abandon = true;
    }
  };
  std::vector<std::thread> helpers;
  helpers.reserve(threads > 1 ? threads - 1 : 0);
  try {
    for (int thread = 1; thread < threads; ++thread) helpers.emplace_back(guarded, thread);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
                                        // Those that started do all the work.
  }
  guarded(0);
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace odefuse::detail
