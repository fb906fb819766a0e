// The `Setup` of a `Plan`: a bad option throws, and lists go to the backend's memory.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "odefuse/host/lu_lists.hpp"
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

template <class I, class F, class Executor>
auto find_sparse_plan([[maybe_unused]] const F& f, [[maybe_unused]] bool iterates,
                      [[maybe_unused]] Executor& executor) {
  if constexpr (std::is_same_v<SparsePlanFor<I, F>, ListedPlan>) {
    return executor.template record<RealOf<ScalarOf<I>>, IvpShape<I>::states, IvpShape<I>::parameters>(
        f, iterates);
  } else {
    return SparsePlanFor<I, F>{};
  }
}

template <class I, class Jacobian, int Count, class Executor>
ODEFUSE_DETAIL_COLD auto upload_own_pattern(const SparseJacobian<Jacobian, Count>& own, Executor& executor) {
  using T = RealOf<ScalarOf<I>>;
  constexpr int N = IvpShape<I>::states;
  static_assert(CallableWith<Jacobian, I, T, T, T, Vec<T, Count>&>,
                "odefuse: a sparse Jacobian must be callable as jacobian(t, y, p, J) const, where J is a Vec "
                "with one entry for each of rows");
  const auto pattern = std::make_unique<Pattern<N>>();
  std::vector<int> places(2 * Count);
  for (int k = 0; k < Count; ++k) {
    if (std::min(own.rows[k], own.columns[k]) < 0 || std::max(own.rows[k], own.columns[k]) >= N) {
      throw_invalid_argument("entry ", k, " of with_sparse_jacobian is at row ", own.rows[k], ", column ",
                             own.columns[k], ", and the system has states 0 to ", N - 1);
    }
    places[k] = static_cast<int>(own.rows[k] * N + own.columns[k]);
    pattern->row[places[k] / N].add(places[k] % N);
  }
  LuLists lists = N > max_tiny_matrix ? LuLists(*pattern) : LuLists();
  const auto entries = lists.list(LuPhase::entries);
  for (int k = 0; k < Count && !entries.empty(); ++k) {
    const auto before = [&](const LuInstruction& op) { return op.first * N + op.second < places[k]; };
    places[Count + k] = std::partition_point(entries.begin(), entries.end(), before)->entry;
  }
  const int* uploaded = executor.upload("sparsity lists", std::move(places));
  OwnSparsePlan<std::conditional_t<(N > max_tiny_matrix), ListedPlan, NoSparsePlan>, Jacobian, Count> made{
      {}, {executor.hold(own.values), uploaded, uploaded + Count}};
  if constexpr (N > max_tiny_matrix)
    made.plan = plan_of(lists, [&](const auto& list) { return executor.upload("sparsity lists", list); });
  return made;
}

template <class Executor>
struct HostSetup : ThrowingChecks {
  static constexpr bool for_gpu = Executor::on_gpu;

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
  ODEFUSE_HD auto sparse_plan(const F& f, bool iterates) const {
    return find_sparse_plan<I>(f, iterates, executor);
  }

  ODEFUSE_DETAIL_MAY_CALL_HOST template <class I, class Own>
  ODEFUSE_HD auto own_sparse_plan(const Own& own) const {
    return upload_own_pattern<I>(own, executor);
  }
};

}  // namespace odefuse::detail
