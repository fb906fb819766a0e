// Compile-time loops and a tuple that work in device code, where the standard ones do not.
#pragma once

#include <type_traits>
#include <utility>

#include "odefuse/core/config.hpp"

namespace odefuse::detail {

template <int I>
struct Int {
  static constexpr int value = I;
};

struct Nothing {};

#if defined(__CUDA_ARCH__)
inline constexpr bool compiling_for_gpu = true;
#else
inline constexpr bool compiling_for_gpu = false;
#endif

template <class...>
inline constexpr bool never = false;

template <class Body, int... I>
ODEFUSE_DETAIL_INLINE constexpr void expand_constants([[maybe_unused]] Body& body,
                                                      std::integer_sequence<int, I...> /*indices*/) {
  (body(Int<I>{}), ...);
}

/// Calls `body(Int<0>{})` to `body(Int<Count - 1>{})`.
template <int Count, class Body>
ODEFUSE_DETAIL_INLINE constexpr void static_for(Body body) {
  expand_constants(body, std::make_integer_sequence<int, Count>{});
}

template <class Body, int... I>
ODEFUSE_DETAIL_INLINE constexpr void expand_indices([[maybe_unused]] Body& body,
                                                    std::integer_sequence<int, I...> /*indices*/) {
  (body(I), ...);
}

/// Systems of up to this many numbers are fully unrolled and kept in registers.
inline constexpr int small_size = 8;

/// Calls `body(0)` to `body(Count - 1)`, unrolled if that is short.
template <int Count, int Unrolled = small_size, class Body>
ODEFUSE_DETAIL_INLINE constexpr void each(Body body) {
  if constexpr (Count <= Unrolled) {
    expand_indices(body, std::make_integer_sequence<int, Count>{});
  } else {
#if defined(__CUDA_ARCH__)
#pragma unroll 3  // nvcc would unroll it all, and spill.
#endif
    for (int i = 0; i < Count; ++i) body(i);
  }
}

/// `std::swap`, which a GPU cannot call.
template <class X>
ODEFUSE_DETAIL_INLINE void swap_values(X& a, X& b) {
  const X old = a;
  a = b;
  b = old;
}

/// Runs `body` as a function of its own: one copy of its code, and no weight on the caller's registers.
template <class Body>
ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void call_noinline(const Body& body) {
  body();
}

template <bool Outline, class Body>
ODEFUSE_DETAIL_INLINE void call_noinline_if(const Body& body) {
  if constexpr (Outline) {
    call_noinline(body);
  } else {
    body();
  }
}

/// On a GPU the compiler takes `x` as new from here on. It would otherwise compute all that follows from it
/// before a loop, and hold that in registers throughout.
template <class X>
ODEFUSE_DETAIL_INLINE void renew([[maybe_unused]] X& x) {
#if defined(__CUDA_ARCH__)
  if constexpr (std::is_same_v<X, double>) {
    asm volatile("" : "+d"(x));
  } else if constexpr (std::is_same_v<X, float>) {
    asm volatile("" : "+f"(x));
  } else if constexpr (std::is_integral_v<X>) {
    int word = x;
    asm volatile("" : "+r"(word));
    x = static_cast<X>(word);
  }
#endif
}

/// An argument for a rare `call_noinline` path: a copy of a small value, so that the original can stay in
/// registers, and a large one itself.
template <bool Small, class X>
using Borrowed = std::conditional_t<Small, X, const X&>;

template <class... Items>
struct Tuple {
  static constexpr int size = 0;
};

template <class Head, class... Tail>
struct Tuple<Head, Tail...> {
  static constexpr int size = 1 + sizeof...(Tail);
  Head head;
  Tuple<Tail...> tail;
};

ODEFUSE_DETAIL_INLINE Tuple<> tuple_of() { return {}; }

template <class Head, class... Tail>
ODEFUSE_DETAIL_INLINE Tuple<Head, Tail...> tuple_of(const Head& head, const Tail&... tail) {
  return {head, tuple_of(tail...)};
}

template <int I, class Items>
ODEFUSE_DETAIL_INLINE auto& item(Items& items) {
  if constexpr (I == 0) {
    return items.head;
  } else {
    return item<I - 1>(items.tail);
  }
}

template <class... Back>
ODEFUSE_DETAIL_INLINE Tuple<Back...> join(const Tuple<>& /*front*/, const Tuple<Back...>& back) {
  return back;
}

template <class Head, class... Front, class... Back>
ODEFUSE_DETAIL_INLINE Tuple<Head, Front..., Back...> join(const Tuple<Head, Front...>& front,
                                                          const Tuple<Back...>& back) {
  return {front.head, join(front.tail, back)};
}

template <class First, class... Rest>
ODEFUSE_DETAIL_INLINE auto join_all(const First& first, const Rest&... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return first;
  } else {
    return join(first, join_all(rest...));
  }
}

/// Calls `body(item)` for every item.
template <class Items, class Body>
ODEFUSE_DETAIL_INLINE void each_member([[maybe_unused]] const Items& items, [[maybe_unused]] Body& body) {
  if constexpr (Items::size > 0) {
    body(items.head);
    detail::each_member(items.tail, body);
  }
}

/// Calls `body(item, Int<position>{})` for every item.
template <class Items, class Body>
ODEFUSE_DETAIL_INLINE void each_item(Items& items, Body body) {
  static_for<Items::size>([&](auto i) { body(item<decltype(i)::value>(items), i); });
}

}  // namespace odefuse::detail
