// Fits a solve into a device's memory: how many threads, and how many trajectories in a chunk.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "odefuse/cuda/thread.hpp"
#include "odefuse/host/errors.hpp"

namespace odefuse::detail {

inline constexpr std::size_t device_alignment = 256;

struct Demand {
  std::uint64_t rows;
  std::size_t row_bytes;     ///< inputs and outputs of one trajectory
  std::size_t thread_bytes;  ///< its workspace
  std::size_t fixed_bytes;
  std::size_t resident_threads;  ///< as many as the device can run at once
  std::uint64_t most_rows;       ///< in a chunk, memory aside
};

struct Budget {
  std::size_t threads;
  std::uint64_t chunk_rows;
  int buffers;  ///< two let one chunk be copied out while the next is solved
  std::uint64_t chunks;
};

inline Budget fit(const Demand& demand, std::size_t limit) {
  const std::size_t least = demand.fixed_bytes + warp_size * demand.thread_bytes + demand.row_bytes;
  if (least > limit) {
    refuse("one trajectory needs ", least, " bytes of device memory, and ", limit,
           " are available; save fewer times or components, or raise Cuda::memory_limit");
  }
  const auto whole_warps = [](std::uint64_t threads) {
    return (threads + warp_size - 1) / warp_size * warp_size;
  };
  const std::size_t room = limit - demand.fixed_bytes;
  const std::uint64_t wanted = std::min(demand.rows, demand.most_rows);
  std::size_t threads = std::min<std::uint64_t>(demand.resident_threads, whole_warps(wanted));
  const auto rows_beside = [&] {
    const std::size_t workspace = threads * demand.thread_bytes;
    return workspace > room ? 0 : (room - workspace) / demand.row_bytes;
  };
  if (wanted == demand.rows && rows_beside() >= demand.rows) return {threads, demand.rows, 1, 1};

  // A thread is of use only if both buffers have a trajectory for it.
  const std::size_t affordable = room / (demand.thread_bytes + 2 * demand.row_bytes) / warp_size * warp_size;
  threads = std::min(threads, std::max<std::size_t>(affordable, warp_size));
  const int buffers = rows_beside() >= 2 ? 2 : 1;
  const std::uint64_t chunk_rows = std::min<std::uint64_t>(wanted, rows_beside() / buffers);
  return {threads, chunk_rows, buffers, (demand.rows + chunk_rows - 1) / chunk_rows};
}

}  // namespace odefuse::detail
