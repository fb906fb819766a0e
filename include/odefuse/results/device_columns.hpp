// Output columns that a GPU holds until they are read.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <utility>

#include "odefuse/output/columns.hpp"

namespace odefuse::detail {

class DeviceColumns {
 public:
  using Copy = std::function<void(int column, char* to)>;

  const std::uint64_t failed;  ///< trajectories, as the kernel has counted them

  /// `columns` has a bit for each that is on the device. `copy` owns their memory.
  DeviceColumns(std::uint64_t failures, unsigned columns, Copy copy)
      : failed(failures), missing_(columns), copy_(std::move(copy)) {}

  /// Copies a column to the host, the first time that any thread asks for it.
  void fetch(int column, char* to) {
    if (is_missing(column)) copy(column, to);
  }

 private:
  bool is_missing(int column) const { return (missing_.load(std::memory_order_acquire) >> column & 1U) != 0; }

  ODEFUSE_DETAIL_COLD void copy(int column, char* to) {
    const std::lock_guard lock(mutex_);
    if (!is_missing(column)) return;
    copy_(column, to);
    if ((missing_ &= ~(1U << column)) == 0) copy_ = nullptr;
  }

  std::atomic<unsigned> missing_;
  std::mutex mutex_;
  Copy copy_;
};

}  // namespace odefuse::detail
