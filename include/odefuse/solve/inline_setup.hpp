// How `solve_inline` checks and keeps its options. make_integrator.hpp describes `Setup`.
#pragma once

#include "odefuse/host/sparsity.hpp"
#include "odefuse/solve/make_integrator.hpp"

namespace odefuse::detail {

/// The `Setup` of `solve_inline`: it allocates nothing, and refers to the caller's lists.
struct InlineSetup {
  using Team = Alone;
  static constexpr bool for_gpu = compiling_for_gpu;

  bool valid = true;

  ODEFUSE_DETAIL_INLINE void refuse(const auto&... /*message*/) { valid = false; }

  template <class F>
  ODEFUSE_DETAIL_INLINE static FunctorRef<F> hold(const F& f) {
    return FunctorRef<F>(f);
  }

  template <class Numbers>
  ODEFUSE_DETAIL_INLINE static Numbers keep_numbers(const char* /*purpose*/, const Numbers& numbers) {
    return numbers;
  }

  template <class T, class Matrix>
  ODEFUSE_DETAIL_INLINE static FullMass<T, Matrix::size()> full_mass(const Matrix& /*matrix*/) {
    static_assert(never<T>,
                  "odefuse: a full mass matrix needs an analysis; use prepare(...).inline_solver(), or give "
                  "a diagonal");
    return {};
  }

  template <class T, class Times>
  ODEFUSE_DETAIL_INLINE auto keep_tstops([[maybe_unused]] const char* name, const Times& times) {
    if constexpr (Arithmetic<Times>) {
      return keep_tstops<T>(name, Vec<Times, 1>{times});
    } else if constexpr (is_vec<Times>) {
      return checked<T>(times);
    } else {
#if defined(__CUDA_ARCH__)
      valid = false;  // A vector is in host memory.
      return UnsortedTimes{};
#else
      return checked<T>(UnsortedTimes{times.data(), times.size()});
#endif
    }
  }

  /// Only the compiler can analyse a pattern without allocating.
  template <class I, class Method, class F>
  ODEFUSE_DETAIL_INLINE static auto sparse_plan(const F& /*f*/, const auto& /*mass*/) {
    using Chosen = SparsePlanFor<I, F>;
    return std::conditional_t<std::is_same_v<Chosen, ListedPlan>, NoSparsePlan, Chosen>{};
  }

  template <class I, class Jacobian, int Count>
  ODEFUSE_DETAIL_INLINE static auto own_sparse_plan(const SparseJacobian<Jacobian, Count>& own,
                                                    const auto& /*mass*/) {
    static_assert(
        never<I>,
        "odefuse: the pattern of with_sparse_jacobian needs an analysis; use prepare(...).inline_solver()");
    return OwnSparsePlan<NoSparsePlan, Jacobian, Count>{{}, {FunctorRef(own.values), nullptr, nullptr}};
  }

 private:
  template <class T, class Times>
  ODEFUSE_DETAIL_INLINE Times checked(const Times& times) {
    for (const auto& time : times) valid = valid && isfinite(static_cast<T>(time));
    return times;
  }
};

}  // namespace odefuse::detail
