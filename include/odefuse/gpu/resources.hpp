// What a backend keeps on a device from one run to the next.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include "odefuse/results/memory_plan.hpp"

namespace odefuse::detail {

class KeptBlock {
 public:
  std::size_t bytes() const { return bytes_; }
  const std::shared_ptr<char>& shared() const { return block_; }

  /// The content is lost if it has to grow.
  template <class Runtime>
  char* reserve(Runtime& runtime, std::size_t bytes) {
    if (bytes > bytes_) {
      if (block_) runtime.synchronise();
      *this = {};
      block_ = runtime.allocate(bytes);
      bytes_ = bytes;
    }
    return block_.get();
  }

 private:
  std::shared_ptr<char> block_;
  std::size_t bytes_ = 0;
};

/// Blocks that results hold for as long as they need them. Two serve a loop `r = prepared.solve(...)`.
class ResultBlocks {
 public:
  std::size_t idle_bytes() const {
    return (is_idle(last_) ? last_.bytes() : 0) + (is_idle(older_) ? older_.bytes() : 0);
  }

  /// It frees any other block that is idle, and all of them if `bytes` is 0.
  template <class Runtime>
  std::shared_ptr<char> lend(Runtime& runtime, std::size_t bytes) {
    if (!is_idle(last_)) std::swap(last_, older_);
    if (is_idle(older_)) older_ = {};
    if (!is_idle(last_) || bytes == 0) last_ = {};
    last_.reserve(runtime, bytes);
    return last_.shared();
  }

 private:
  static bool is_idle(const KeptBlock& block) { return block.shared().use_count() <= 1; }

  KeptBlock last_;
  KeptBlock older_;
};

template <class Runtime>
struct DeviceResources {
  Runtime runtime;
  std::size_t memory_limit;
  MemoryPlan held = {};  ///< beside the blocks
  KeptBlock block = {};
  ResultBlocks results = {};

  std::size_t free_bytes() const { return runtime.usable_bytes() + block.bytes() + results.idle_bytes(); }
};

}  // namespace odefuse::detail
