// Errors that every launch on a device can meet.
#pragma once

#include <stdexcept>

#include "odefuse/host/errors.hpp"
#include "odefuse/system/table_layout.hpp"

namespace odefuse::detail {

inline void require_same_device(const char* subject, int space, int device) {
  if (space == host_space || space == device) return;
  throw_invalid_argument(subject, " on GPU ", space, ", and the solve runs on GPU ", device,
                         "; set Cuda::device = ", space, ", or allocate while GPU ", device, " is current");
}

[[noreturn]] inline void throw_unsolved() {
  throw std::runtime_error(
      "odefuse: the kernel left trajectories unsolved; every function that a functor calls needs ODEFUSE_HD");
}

}  // namespace odefuse::detail
