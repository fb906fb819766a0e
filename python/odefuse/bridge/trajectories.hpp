// The functors that take each trajectory and its options from the operands.
//
// `Problem` is the generated struct; see _source.py. A trajectory's p holds its index, its parameters, the
// member that it reads of each table, and its jump times if those have derivatives.
#pragma once

#include "call.hpp"

namespace odefuse::detail::bridge {

/// The index takes two places of p, so that floats hold it exactly.
inline constexpr std::uint64_t index_base = std::uint64_t{1} << 24;
inline constexpr int index_places = 2;

template <class I>
ODEFUSE_HD std::uint64_t index_of(const I& ivp) {
  return static_cast<std::uint64_t>(value_of(ivp.p[0])) * index_base +
         static_cast<std::uint64_t>(value_of(ivp.p[1]));
}

template <class Problem>
struct MakeIvp {
  using T = typename Problem::T;
  using I = Ivp<typename Problem::Scalar, Problem::N, Problem::P>;

  Operand<T> t0;
  Operand<T> t1;
  Operand<T> y0;
  Operand<T> jump_times;
  Vec<Operand<T>, Problem::parameters + Problem::tables + 1> further;  ///< the last is unused

  ODEFUSE_HD I operator()(std::uint64_t index) const {
    I ivp{};
    t0.copy(index, &ivp.t0);
    t1.copy(index, &ivp.t1);
    y0.copy(index, ivp.y0.data());
    const std::uint64_t high = index / index_base;
    ivp.p[0] = static_cast<T>(high);
    ivp.p[1] = static_cast<T>(index % index_base);
    auto* next = ivp.p.data() + index_places;
    for (int n = 0; n < Problem::parameters; ++n) next = further[n].copy(index, next);
    for (int n = 0; n < Problem::tables; ++n)
      *next++ = static_cast<T>(further[Problem::parameters + n].member(index));
    if constexpr (Problem::moving_jumps > 0) jump_times.copy(index, next);
    return ivp;
  }
};

template <class T>
struct SaveTime {
  Operand<T> times;

  ODEFUSE_HD T operator()(const auto& ivp, int slot) const { return times.of(index_of(ivp))[slot]; }
};

template <class T>
struct OwnStep {
  Operand<T> step;

  ODEFUSE_HD T operator()(const auto& ivp) const { return *step.of(index_of(ivp)); }
};

template <class T>
struct OwnLimit {
  Operand<T> max_step;

  ODEFUSE_HD StepLimit operator()(const auto& ivp) const {
    return {-infinity<double>, infinity<double>, *max_step.of(index_of(ivp))};
  }
};

/// The states from `Controlled` on have no error control.
template <class T, int Controlled>
struct OwnTolerances {
  Operand<T> rtol;
  Operand<T> atol;

  template <int N>
  ODEFUSE_HD void operator()(const auto& ivp, Tolerances<N>& chosen) const {
    const std::uint64_t index = index_of(ivp);
    const double wanted = *rtol.of(index);
    chosen.rtol = wanted >= 0 ? max(wanted, +finest_rtol<T>) : wanted;
    const T* absolute = atol.of(index);
    for (int i = 0; i < Controlled; ++i) chosen.atol[i] = absolute[atol.size == 1 ? 0 : i];
    for (int i = Controlled; i < N; ++i) chosen.weight[i] = 0;
  }
};

/// For a time that changes the steps but not the solution. On one of the last `Moving` places of p, which are
/// jumps, it moves with that jump, so the derivative by that is not one-sided.
template <int Moving, class I, class S = ScalarOf<I>>
ODEFUSE_HD S with_its_jump([[maybe_unused]] const I& ivp, RealOf<S> time) {
  if constexpr (Moving > 0) {
    for (int j = IvpShape<I>::parameters - Moving; j < IvpShape<I>::parameters; ++j) {
      if (ivp.p[j] == time) return ivp.p[j];
    }
  }
  return S(time);
}

/// One on an end of the span is moved beyond it. That changes no value, and keeps the derivatives by t0 and
/// t1 from being one-sided.
template <class T, int Moving>
struct Cutoff {
  Operand<T> cutoffs;
  int which;

  ODEFUSE_HD auto operator()(const auto& ivp) const {
    const T time = cutoffs.of(index_of(ivp))[which];
    const T later = ivp.t1 < ivp.t0 ? -infinity<T> : infinity<T>;
    return with_its_jump<Moving>(ivp, time == ivp.t1 ? later : time == ivp.t0 ? -later : time);
  }
};

/// The upper end of the span, at which a piecewise vector field would have its next value, then `step_ts`,
/// and then `jump_ts`, of which the last `Moving` are in p. One at t0 moves with t0, so the derivative by
/// that is not one-sided.
template <class T, int Moving>
struct Stops {
  Operand<T> step_times;
  Operand<T> jump_times;

  template <class I>
  struct Range {
    using S = ScalarOf<I>;

    const I* ivp;
    const T* steps;
    const T* jumps;
    int step_count;
    int count;
    int j;

    ODEFUSE_HD Range begin() const { return *this; }
    ODEFUSE_HD int end() const { return count; }
    ODEFUSE_HD bool operator!=(int last) const { return j != last; }
    ODEFUSE_HD void operator++() { ++j; }
    ODEFUSE_HD S operator*() const {
      if (j < 0) return max(ivp->t0, ivp->t1);
      const S time = j < step_count ? with_its_jump<Moving>(*ivp, steps[j])
                     : Moving > 0   ? ivp->p[IvpShape<I>::parameters - count + j]
                                    : S(jumps[j - step_count]);
      return time == ivp->t0 ? ivp->t0 : time;
    }
  };

  template <class I>
  ODEFUSE_HD Range<I> operator()(const I& ivp) const {
    const std::uint64_t index = index_of(ivp);
    return {
        &ivp, step_times.of(index), jump_times.of(index), step_times.size, step_times.size + jump_times.size,
        -1};
  }
};

}  // namespace odefuse::detail::bridge
