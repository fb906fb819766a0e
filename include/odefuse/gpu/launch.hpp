// The arguments of a kernel that solves a chunk.
#pragma once

#include <cstddef>

#include "odefuse/backend/numbering.hpp"
#include "odefuse/core/atomic.hpp"
#include "odefuse/core/limits.hpp"
#include "odefuse/core/team.hpp"

namespace odefuse::detail {

/// What the threads of a launch count together.
struct LaunchCounts {
  unsigned long long taken = 0;     ///< rows, which makes this the queue
  unsigned long long finished = 0;  ///< so that a kernel that did nothing cannot pass for a success
  unsigned long long failed = 0;
};

template <class Config, class Source>
struct Launch {
  static_assert(Config::N * (derivatives_of<typename Config::Scalar> + 1) <= max_numbers_on_gpu,
                "odefuse: on a GPU a system has at most 4096 numbers with their derivatives; take the "
                "derivatives in groups");

  Config config;
  Source source;
  Numbering numbering;
  LaunchCounts* counts;
  char* workspace = nullptr;
  std::size_t worker_bytes = 0;  ///< from the start of one worker's workspace to that of the next
};

}  // namespace odefuse::detail
