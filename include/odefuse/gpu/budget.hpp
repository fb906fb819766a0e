// Fits a solve into a device's memory: how many threads, and how many trajectories in a chunk.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "odefuse/core/arena.hpp"
#include "odefuse/gpu/thread.hpp"
#include "odefuse/host/errors.hpp"

namespace odefuse::detail {

inline constexpr std::size_t device_alignment = 256;

inline std::size_t device_aligned(std::size_t bytes) { return round_up(bytes, device_alignment); }

inline std::uint64_t whole_warps(std::uint64_t threads) { return round_up(threads, warp_size); }

struct KernelFacts {
  std::size_t resident_threads;
  std::size_t stack_bytes;  ///< the driver reserves a frame for every thread that the device could ever hold
};

struct Demand {
  std::uint64_t rows;
  std::size_t row_bytes;         ///< inputs and outputs of one trajectory
  std::size_t thread_bytes;      ///< its workspace
  std::size_t shared_bytes;      ///< save times, tolerances, sparsity lists and padding
  std::size_t stack_bytes;       ///< the kernel's frames, for all threads
  std::size_t resident_threads;  ///< as many as the device can run at once
  std::uint64_t most_rows;       ///< in a chunk, memory aside
};

struct Budget {
  std::size_t threads;
  std::uint64_t chunk_rows;
  int buffers;  ///< two let one chunk be copied out while the next is solved
  std::uint64_t chunks;
};

/// The bytes left for workspaces and rows. `memory_limit` is the user's, or 0. It throws unless one warp can
/// solve one trajectory, with the cure for the largest part of what that needs.
inline std::size_t find_room(const Demand& demand, std::size_t free_bytes, std::size_t memory_limit) {
  const bool set_by_user = memory_limit > 0 && memory_limit < free_bytes;
  const std::size_t limit = set_by_user ? memory_limit : free_bytes;
  const std::size_t warp_bytes = warp_size * demand.thread_bytes;
  const std::size_t saves_bytes = demand.shared_bytes + demand.row_bytes;
  const std::size_t least = demand.stack_bytes + warp_bytes + saves_bytes;
  if (least <= limit) return limit - demand.shared_bytes - demand.stack_bytes;
  const std::size_t largest = std::max({demand.stack_bytes, warp_bytes, saves_bytes});
  const char* part = largest == demand.stack_bytes
                         ? "stack frames, which the driver reserves for every thread that the GPU can hold; "
                     : largest == warp_bytes ? "one warp's stages and matrices, and any checkpoints; "
                                             : "inputs and outputs; save fewer times or components, or ";
  throw_invalid_argument("one trajectory needs ", least, " bytes of device memory, and ", limit,
                         " are available. ", largest, " of them are ", part,
                         set_by_user ? "raise Cuda::memory_limit" : "free some of the GPU's memory");
}

/// For rows that take no memory.
inline std::size_t fit_threads(const Demand& demand, std::size_t free_bytes, std::size_t memory_limit) {
  const std::size_t affordable =
      find_room(demand, free_bytes, memory_limit) / std::max<std::size_t>(demand.thread_bytes, 1);
  return std::min<std::uint64_t>({demand.resident_threads, whole_warps(demand.rows),
                                  std::max<std::size_t>(affordable / warp_size, 1) * warp_size});
}

inline Budget fit(const Demand& demand, std::size_t free_bytes, std::size_t memory_limit) {
  const std::size_t room = find_room(demand, free_bytes, memory_limit);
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
