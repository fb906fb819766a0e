// The `Setup` of a `Plan`: a bad option throws, and lists go to the backend's memory.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "odefuse/host/sparsity.hpp"
#include "odefuse/solve/make_integrator.hpp"

namespace odefuse::detail {

template <class T>
ODEFUSE_DETAIL_COLD std::vector<T> checked_times(const char* name, const std::vector<double>& times) {
  ThrowingChecks checks;
  checked_count("the number of times", static_cast<std::int64_t>(times.size()), checks);
  std::vector<T> rounded(times.size());
  for (std::size_t j = 0; j < times.size(); ++j) {
    rounded[j] = static_cast<T>(times[j]);
    if (!std::isfinite(rounded[j]))
      throw_invalid_argument(name, ": time ", j, " is ", times[j], "; times must be finite");
  }
  return rounded;
}

template <class T, class Executor>
TimeList<T> upload_times(const char* purpose, std::vector<T> times, Executor& executor) {
  const auto count = static_cast<std::int32_t>(times.size());
  return {executor.upload(purpose, std::move(times)), count};
}

template <class T, class Times, class Executor>
ODEFUSE_DETAIL_COLD TimeList<T> upload_tstops(const char* name, const Times& times, Executor& executor) {
  if constexpr (Arithmetic<Times>) {
    return upload_tstops<T>(name, Vec{times}, executor);
  } else {
    auto sorted = checked_times<T>(name, copy_numbers(times));
    std::sort(sorted.begin(), sorted.end());
    return upload_times("tstops", std::move(sorted), executor);
  }
}

/// More tolerances than this would crowd a kernel's arguments.
inline constexpr int max_tolerances_by_value = 16;

template <class T, int N, class Executor>
auto upload_tolerances(const Vec<T, N>& atols, [[maybe_unused]] Executor& executor) {
  if constexpr (N <= max_tolerances_by_value) {
    return atols;
  } else {
    return executor.upload("tolerances", std::vector<T>(atols.begin(), atols.end()));
  }
}

template <class Executor>
struct HostSetup : ThrowingChecks {
  Executor& executor;

  ODEFUSE_DETAIL_MAY_CALL_HOST template <class F>
  ODEFUSE_HD FunctorRef<F> hold(const F& f) const {
    return executor.hold(f);
  }

  ODEFUSE_DETAIL_MAY_CALL_HOST template <class T, int N>
  ODEFUSE_HD auto keep_tolerances(const Vec<T, N>& atols) const {
    return upload_tolerances(atols, executor);
  }

  ODEFUSE_DETAIL_MAY_CALL_HOST template <class T, class Times>
  ODEFUSE_HD TimeList<T> keep_tstops(const char* name, const Times& times) const {
    return upload_tstops<T>(name, times, executor);
  }

  ODEFUSE_DETAIL_MAY_CALL_HOST template <class I, class F>
  ODEFUSE_HD auto sparse_plan(const F& f) const {
    return find_sparse_plan<I>(f, executor);
  }
};

}  // namespace odefuse::detail
