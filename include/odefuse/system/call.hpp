// Calls a user's function of (t, y, p) on packs: directly if it is generic, and lane by lane otherwise.
#pragma once

#include <concepts>
#include <type_traits>

#include "odefuse/core/team.hpp"
#include "odefuse/scalar/branching.hpp"
#include "odefuse/scalar/dual.hpp"

namespace odefuse::detail {

/// A user's functor inside a solve: a copy if that is safe to send to a GPU, and otherwise a pointer to the
/// caller's own object, which may then be large or impossible to copy.
template <class F>
class FunctorRef {
  static constexpr std::size_t most_copied_bytes = 16384;
  static constexpr bool copied =
      std::is_trivially_copyable_v<F> && std::is_copy_constructible_v<F> && sizeof(F) <= most_copied_bytes;

 public:
  static constexpr bool portable = copied && !std::is_pointer_v<F>;

  ODEFUSE_DETAIL_INLINE explicit FunctorRef(const F& f) : held_(hold(f)) {}

  ODEFUSE_DETAIL_INLINE const F& operator*() const {
    if constexpr (copied) {
      return held_;
    } else {
      return *held_;
    }
  }

 private:
  ODEFUSE_DETAIL_INLINE static auto hold(const F& f) {
    if constexpr (copied) {
      return f;
    } else {
      return &f;
    }
  }

  std::conditional_t<copied, F, const F*> held_;
};

/// Whether `F` can be called with `t`, `y` and `p` of the given number types, and then `Rest`.
template <class F, class I, class Time, class State, class Parameter, class... Rest>
concept CallableWith = std::is_invocable_v<const F&, const Time&, const Vec<State, IvpShape<I>::states>&,
                                           const Vec<Parameter, IvpShape<I>::parameters>&, Rest...>;

template <class I>
using ScalarOf = typename IvpShape<I>::Scalar;

/// Stands for every number type other than the problem's own.
template <class I>
using TestScalar = Tangent<ScalarOf<I>, 1>;

/// Runs `body(t, y, p, out)`, which calls a user's function, for the `active` lanes.
template <bool Generic, class Mask, class X, class State, int P, class Out, class Body>
ODEFUSE_DETAIL_INLINE void call_lanes(const Mask& active, const X& t, const State& y, const Vec<X, P>& p,
                                      Out& out, const Body& body) {
  if constexpr (Generic || std::is_same_v<Mask, bool>) {
    on_every_path(active, out, [&](Out& result) { body(t, y, p, result); });
  } else {
    out = Out{};
    each_lane(active, [&](int lane) {
      SingleOf<Out> single;
      call_noinline([&] { body(lane_of(t, lane), lane_of(y, lane), lane_of(p, lane), single); });
      set_lane(out, lane, single);
    });
  }
}

/// The longest loop that is unrolled around a call of the user's function on a CPU. The compiler then drops
/// the zeros that the function overwrites, and copies of what it reads. The copy of a saved state uses it
/// too.
template <class X>
inline constexpr int unrolled_around_call = compiling_for_gpu ? small_size : 64;

template <class Vector, class X = Number<Vector>>
ODEFUSE_DETAIL_INLINE void clear(Vector& values) {
  each_own<Vector, unrolled_around_call<X>>([&](int i) { values[i] = X{}; });
}

}  // namespace odefuse::detail
