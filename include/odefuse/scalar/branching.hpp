// Makes an ordinary `if` on a pack right for every lane. A comparison that is turned into a `bool` follows
// the first lane still pending and drops the lanes that disagree; the function then runs again for those.
#pragma once

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

struct Branching {
  unsigned lanes;  ///< those that have agreed at every decision of this run
  bool happened;
};

ODEFUSE_DETAIL_INLINE Branching& branching() {
#if defined(__CUDA_ARCH__)
  static Branching state;  // Parsed, never run: device code has no packs.
#else
  static thread_local Branching state;
#endif
  return state;
}

ODEFUSE_DETAIL_INLINE int leading_lane() { return lowest_bit(branching().lanes); }

ODEFUSE_DETAIL_INLINE void keep_lanes(unsigned lanes) {
  branching().lanes &= lanes;
  branching().happened = true;
}

template <class Mask>
ODEFUSE_DETAIL_INLINE unsigned lanes_to_follow(const Mask& active) {
  return any(active) ? lane_bits(active) : 1U;
}

/// Runs `body()` once, along the path of the first `active` lane, and says whether it met no branch.
template <class Mask, class Body>
ODEFUSE_DETAIL_INLINE bool runs_without_branch(const Mask& active, const Body& body) {
  branching() = {lanes_to_follow(active), false};
  body();
  return !branching().happened;
}

/// Runs `body(out)` so that `out` is right in every `active` lane, whatever branches `body` takes.
template <class Mask, class Out, class Body>
ODEFUSE_DETAIL_INLINE void on_every_path(const Mask& active, Out& out, const Body& body) {
  if constexpr (std::is_same_v<Mask, bool>) {
    body(out);
  } else {
    const unsigned wanted = lanes_to_follow(active);
    branching() = {wanted, false};
    body(out);
    if (!branching().happened) return;
    // Even lanes that all agreed are redone here. Two compiled copies of `body` may fuse multiply-adds
    // differently, so the copy that serves a lane must not depend on its neighbours.
    Out merged = out;
    for (unsigned pending = wanted; pending != 0; pending &= ~branching().lanes) {
      branching().lanes = pending;
      Out path;
      call_noinline([&] { body(path); });
      assign_where(Mask::from_bits(branching().lanes), merged, path);
    }
    out = merged;
  }
}

}  // namespace odefuse::detail
