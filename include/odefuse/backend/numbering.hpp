// Which trajectory of the whole ensemble a row of the output holds.
#pragma once

#include <cstdint>

#include "odefuse/core/config.hpp"

namespace odefuse::detail {

/// Which trajectories of an ensemble a process solves: one from each run of `ranks` of them. Its place in the
/// run is scrambled, so that a cost that repeats along the index is shared out too.
struct RankPartition {
  std::uint64_t rank = 0;
  std::uint64_t ranks = 1;

  ODEFUSE_DETAIL_INLINE std::uint64_t index(std::uint64_t position) const {
    return ranks == 1 ? position : position * ranks + (rank + (position * 0x9E3779B97F4A7C15U >> 40)) % ranks;
  }
  std::uint64_t size(std::uint64_t total) const {
    return total / ranks + (index(total / ranks) < total ? 1 : 0);
  }
};

/// `rows` of a process's trajectories, from its position `first`.
struct Numbering {
  std::uint64_t rows = 0;
  std::uint64_t first = 0;
  RankPartition partition = {};

  ODEFUSE_DETAIL_INLINE std::uint64_t index(std::uint64_t row) const { return partition.index(first + row); }
};

}  // namespace odefuse::detail
