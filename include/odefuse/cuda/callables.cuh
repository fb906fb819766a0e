// Makes a functor without ODEFUSE_HD a compile error. Where host-device code calls a host function, nvcc
// drops the call, and says nothing if the library is a system header. From device-only code it is an error,
// so the kernel names every functor of the user's here, in code that never runs.
#pragma once

#include "odefuse/control/own_tolerances.hpp"
#include "odefuse/events/events.hpp"
#include "odefuse/events/tstops.hpp"
#include "odefuse/output/slots.hpp"
#include "odefuse/system/system.hpp"

namespace odefuse::detail {

template <class I>
struct MustHaveOdefuseHd {
  using S = ScalarOf<I>;
  using T = RealOf<S>;
  static constexpr int N = IvpShape<I>::states;

  I ivp;

  template <class Config, class Source>
  __device__ void check_all(const Config& config, [[maybe_unused]] const Source& source) {
    check(config.solver);
    check(config.parts);
    if constexpr (requires { config.observer.when; }) {
      check(config.observer.when);
      of_state(config.observer.what);
      if constexpr (requires { config.observer.what.cotangent; })
        (void)(*config.observer.what.cotangent)(std::uint64_t{0}, std::size_t{0},
                                                Vec<T, Config::Output::M>{});
    }
    if constexpr (requires { source.make; }) (void)(*source.make)(std::uint64_t{0});
  }

 private:
  template <class Other>
  __device__ void check([[maybe_unused]] const Other& other) {
    if constexpr (requires { other.conditions; }) check(other.conditions);
    if constexpr (requires { *other.limits; }) (void)(*other.limits)(ivp);
    if constexpr (requires { *other.choose; }) {
      Tolerances<N> tolerances;
      (*other.choose)(ivp, tolerances);
    }
    if constexpr (requires { typename Other::Memory; }) {
      [[maybe_unused]] typename Other::Memory memory{};
      if constexpr (std::is_same_v<typename Other::Memory, Nothing>) {
        (void)(*other.rule)(typename Other::Seen{});
      } else {
        (void)(*other.rule)(typename Other::Seen{}, memory);
      }
    }
  }
  template <class Other>
  __device__ void of_state(const Other& /*other*/) {}
  template <class Other>
  __device__ void of_ivp(const Other& /*other*/) {}
  template <class Other>
  __device__ void extra(const Other& /*other*/) {}

  /// The library indexes or iterates over a vector that a functor returns, which may be host code too.
  template <class F>
  __device__ void of_state(const FunctorRef<F>& held) {
    if constexpr (requires { (*held)(ivp.t0, ivp.y0, ivp.p).size(); }) {
      (void)(*held)(ivp.t0, ivp.y0, ivp.p)[0];
    } else {
      (void)(*held)(ivp.t0, ivp.y0, ivp.p);
    }
  }
  template <class F>
  __device__ void of_ivp(const FunctorRef<F>& held) {
    const auto times = (*held)(ivp);
    if constexpr (requires { times.begin(); }) (void)times.begin();
  }
  template <class Jacobian>
  __device__ void extra(const FunctorRef<Jacobian>& held) {
    Vec<Vec<T, N>, N> matrix;
    (*held)(T{}, values_of(ivp.y0), values_of(ivp.p), matrix);
  }
  template <class Jacobian, int Count>
  __device__ void extra(const HeldSparseJacobian<Jacobian, Count>& held) {
    Vec<T, Count> entries;
    (*held)(T{}, values_of(ivp.y0), values_of(ivp.p), entries);
  }
  template <class Diffusion, int Noises>
  __device__ void extra(const Noise<Diffusion, Noises>& noise) {
    std::conditional_t<Noises == 0, Vec<S, N>, Vec<Vec<S, Noises>, N>> g;
    (*noise.diffusion)(ivp.t0, ivp.y0, ivp.p, g);
  }

  template <int Index, class Named, class Method, class Equations, class Controller, bool Automatic,
            bool Tables>
  __device__ void check(const Leg<Index, Named, Method, Equations, Controller, Automatic, Tables>& leg) {
    Vec<S, N> dy;
    (*leg.system.f)(ivp.t0, ivp.y0, ivp.p, dy);
    extra(leg.system.jacobian);
    extra(leg.system.noise);
  }
  template <int Index, class Early, class Rule, class Late>
  __device__ void check(const Switch<Index, Early, Rule, Late>& tree) {
    check(tree.early);
    if constexpr (!Rule::flagged) of_ivp(tree.rule.time);
    check(tree.late);
  }
  template <class Head, class... Tail>
  __device__ void check(const Tuple<Head, Tail...>& items) {
    check(items.head);
    check(items.tail);
  }
  template <class Test, class Action>
  __device__ void check(const Condition<I, Test, Action>& condition) {
    of_state(condition.test);
    of_state(condition.action);
  }
  template <class Team, class Times, class Action>
  __device__ void check(const Tstops<I, Team, Times, Action>& tstops) {
    of_ivp(tstops.times);
    of_state(tstops.action);
  }
  template <class Grid>
  __device__ void check(const OwnGrid<Grid>& grid) {
    (void)(*grid.time)(ivp, 0);
  }
};

/// The same for the reducer of a job of device_fold.hpp.
template <class Job>
__device__ void must_have_odefuse_hd([[maybe_unused]] const Job& job) {
  if constexpr (requires { job.partials.items->add(*job.rows.values); }) {
    job.partials.items->add(*job.rows.values);
    job.partials.items->merge(*job.partials.items);
  }
}

}  // namespace odefuse::detail
