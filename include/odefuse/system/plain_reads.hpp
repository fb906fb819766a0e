// A read at plain numbers gives a plain number, which a recording takes for a constant. A gradient by the
// entries would lack its share, so it looks for such reads while it records on the host.
#pragma once

#include "odefuse/core/config.hpp"

namespace odefuse::detail {

struct PlainReads {
  const void* block;  ///< that is looked for
  bool seen;

  ODEFUSE_DETAIL_SHARED_SYMBOL static PlainReads& current() {
    static thread_local PlainReads reads{};
    return reads;
  }
};

/// It has no branch, so a compiler can move it out of a loop.
ODEFUSE_DETAIL_INLINE void report_plain_read([[maybe_unused]] const void* block) {
#if !defined(__CUDA_ARCH__)
  PlainReads::current().seen |= block == PlainReads::current().block;
#endif
}

}  // namespace odefuse::detail
