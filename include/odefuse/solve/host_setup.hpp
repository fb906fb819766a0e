// The `Setup` of a `Plan`: a bad option throws, and lists go to the backend's memory.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "odefuse/host/lu_lists.hpp"
#include "odefuse/host/mass_lists.hpp"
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

/// More numbers than this would crowd a kernel's arguments.
inline constexpr int max_numbers_by_value = 16;

template <class T, int N, class Executor>
auto upload_numbers([[maybe_unused]] const char* purpose, const Vec<T, N>& numbers,
                    [[maybe_unused]] Executor& executor) {
  if constexpr (N <= max_numbers_by_value) {
    return numbers;
  } else {
    return executor.upload(purpose, std::vector<T>(numbers.begin(), numbers.end()));
  }
}

template <class T, class X, int N, class Executor>
ODEFUSE_DETAIL_COLD FullMass<T, N> upload_mass(const Vec<Vec<X, N>, N>& matrix, Executor& executor) {
  std::vector<double> entries;
  for (const auto& row : matrix) entries.insert(entries.end(), row.begin(), row.end());
  MassLists<T> lists(std::move(entries), N, std::max<double>(epsilon<T>, epsilon<X>));
  const auto reductions_end = static_cast<int>(lists.terms.size());
  return {executor.upload("the mass matrix", std::move(lists.terms)),
          executor.upload("the mass matrix", std::move(lists.rows)),
          lists.entries_end,
          lists.substitutions_end,
          reductions_end,
          lists.algebraic_count,
          lists.sign};
}

/// The places row N + column at which a full mass matrix adds to the pattern of the Jacobian.
template <class Matrix>
std::vector<int> places_of_mass([[maybe_unused]] const Matrix& matrix) {
  std::vector<int> places;
  if constexpr (is_full_mass<Matrix>) {
    constexpr int N = Matrix::size();
    for (int place = 0; place < N * N; ++place) {
      if (matrix[place / N][place % N] != 0) places.push_back(place);
    }
  }
  return places;
}

/// A team works from the graph in every leg. The compiler does not know the pattern of a full mass matrix.
template <class I, class Team, class F, class Matrix>
consteval bool needs_lists() {
  if constexpr (is_team<Team> && RhsFor<F, I, TestScalar<I>>) {
    return true;
  } else {
    return std::is_same_v<SparsePlanFor<I, F>, ListedPlan> ||
           (is_unrolled<SparsePlanFor<I, F>> && is_full_mass<Matrix>);
  }
}

template <class I, class Method, class Team, class F, class Matrix, class Executor>
auto find_sparse_plan([[maybe_unused]] const F& f, [[maybe_unused]] const Matrix& mass,
                      [[maybe_unused]] Executor& executor) {
  if constexpr (needs_lists<I, Team, F, Matrix>()) {
    return executor.template record<RealOf<ScalarOf<I>>, IvpShape<I>::states, IvpShape<I>::parameters, Team>(
        f, {Method::iterates, places_of_mass(mass), Method::stiff, Team::size,
            is_team<Team> ? Method::stage_times : 0});
  } else {
    return SparsePlanFor<I, F>{};
  }
}

template <class I, class Team, class Jacobian, int Count, class Matrix, class Executor>
ODEFUSE_DETAIL_COLD auto upload_own_pattern(const SparseJacobian<Jacobian, Count>& own, const Matrix& mass,
                                            Executor& executor) {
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
  for (const int place : places_of_mass(mass)) pattern->row[place / N].add(place % N);
  LuLists lists = N > max_tiny_matrix ? LuLists(*pattern, Int<Team::size>{}) : LuLists();
  const auto entries = lists.list(LuPhase::entries);
  for (int k = 0; k < Count && !entries.empty(); ++k) {
    const auto before = [&](const LuInstruction& op) { return op.first * N + op.second < places[k]; };
    places[Count + k] = std::partition_point(entries.begin(), entries.end(), before)->entry;
  }
  const int* uploaded = executor.upload("sparsity lists", std::move(places));
  OwnSparsePlan<std::conditional_t<(N > max_tiny_matrix), ListedPlanOf<N, Team>, NoSparsePlan>, Jacobian,
                Count>
      made{{}, {executor.hold(own.values), uploaded, uploaded + Count}};
  if constexpr (N > max_tiny_matrix)
    static_cast<ListedPlan&>(made.plan) =
        plan_of(lists, [&](const auto& list) { return executor.upload("sparsity lists", list); });
  return made;
}

template <class Executor, class Members>
struct HostSetup : ThrowingChecks {
  using Team = Members;
  static constexpr bool for_gpu = Executor::on_gpu;

  Executor& executor;

  ODEFUSE_DETAIL_MAY_CALL_HOST template <class F>
  ODEFUSE_HD FunctorRef<F> hold(const F& f) const {
    return executor.hold(f);
  }

  ODEFUSE_DETAIL_MAY_CALL_HOST template <class T, int N>
  ODEFUSE_HD auto keep_numbers(const char* purpose, const Vec<T, N>& numbers) const {
    return upload_numbers(purpose, numbers, executor);
  }

  ODEFUSE_DETAIL_MAY_CALL_HOST template <class T, class Matrix>
  ODEFUSE_HD auto full_mass(const Matrix& matrix) const {
    return upload_mass<T>(matrix, executor);
  }

  ODEFUSE_DETAIL_MAY_CALL_HOST template <class T, class Times>
  ODEFUSE_HD TimeList<T> keep_tstops(const char* name, const Times& times) const {
    return upload_tstops<T>(name, times, executor);
  }

  ODEFUSE_DETAIL_MAY_CALL_HOST template <class I, class Method, class F, class Matrix>
  ODEFUSE_HD auto sparse_plan(const F& f, const Matrix& mass) const {
    return find_sparse_plan<I, Method, Team>(f, mass, executor);
  }

  ODEFUSE_DETAIL_MAY_CALL_HOST template <class I, class Own, class Matrix>
  ODEFUSE_HD auto own_sparse_plan(const Own& own, const Matrix& mass) const {
    return upload_own_pattern<I, Team>(own, mass, executor);
  }
};

}  // namespace odefuse::detail
