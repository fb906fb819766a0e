// What a backend keeps on a device from one run to the next.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "odefuse/results/memory_plan.hpp"

namespace odefuse::detail {

class KeptBlock {
 public:
  std::size_t bytes() const { return bytes_; }
  const std::shared_ptr<char>& shared() const { return block_; }

  void release(auto& runtime) {
    if (block_) runtime.synchronise();
    *this = {};
  }

  /// The content is lost if it has to grow.
  template <class Runtime>
  char* reserve(Runtime& runtime, std::size_t bytes) {
    if (bytes > bytes_) {
      release(runtime);
      block_ = runtime.allocate(bytes);
      bytes_ = bytes;
    }
    return block_.get();
  }

 private:
  std::shared_ptr<char> block_;
  std::size_t bytes_ = 0;
};

template <class Runtime>
class DeviceResources {
 public:
  Runtime runtime;
  std::size_t memory_limit;
  MemoryPlan held;  ///< beside the blocks

  template <class Backend>
  explicit DeviceResources(const Backend& backend) : runtime(backend), memory_limit(backend.memory_limit) {}

  std::size_t free_bytes() const {
    return runtime.usable_bytes() + block_.bytes() + (is_idle(results_) ? results_.bytes() : 0) +
           (is_idle(older_results_) ? older_results_.bytes() : 0);
  }

  struct Blocks {
    char* workspace;
    std::shared_ptr<char>
        results;  ///< for a result to hold as long as it needs it; null if none was asked for
  };

  /// Before it allocates, it frees whatever is idle and not of the very size, so that it then holds no more
  /// than it was asked for. It remembers two blocks of results, which serve a loop `r = prepared.solve(...)`.
  Blocks reserve(std::size_t workspace_bytes, std::size_t result_bytes) {
    if (!is_idle(results_)) std::swap(results_, older_results_);
    if (!is_idle(results_)) results_ = {};
    if (workspace_bytes > block_.bytes() || result_bytes > results_.bytes()) {
      if (is_idle(older_results_)) older_results_.release(runtime);
      if (results_.bytes() != result_bytes) results_.release(runtime);
      if (block_.bytes() != workspace_bytes) block_.release(runtime);
    }
    results_.reserve(runtime, result_bytes);
    return {block_.reserve(runtime, workspace_bytes), result_bytes > 0 ? results_.shared() : nullptr};
  }

 private:
  static bool is_idle(const KeptBlock& block) { return block.shared().use_count() <= 1; }

  KeptBlock block_;
  KeptBlock results_;
  KeptBlock older_results_;
};

}  // namespace odefuse::detail
