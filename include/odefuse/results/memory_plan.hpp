// The memory of a solve, known before it starts.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <string>
#include <vector>

#include "odefuse/host/errors.hpp"

namespace odefuse {

/// What `memory_plan` returns. It leaves out tables, and paths that have no capacity.
struct MemoryPlan {
  /// One use of memory.
  struct Item {
    std::string purpose;  ///< in words
    std::size_t bytes;    ///< its size
  };

  std::size_t output_bytes = 0;     ///< what the result holds, on the host
  std::size_t workspace_bytes = 0;  ///< held during the solve; on a GPU, all device memory
  std::size_t chunks = 1;           ///< kernel launches
  std::vector<Item> output;         ///< the parts of `output_bytes`
  std::vector<Item> workspace;      ///< the parts of `workspace_bytes`

  /// The totals and their items, a line each.
  ODEFUSE_DETAIL_COLD std::string summary() const {
    std::string lines;
    const auto list = [&](const char* title, std::size_t total, const std::vector<Item>& items) {
      lines += detail::concat(title, ": ", total, " bytes\n");
      for (const Item& item : items) lines += detail::concat("  ", item.purpose, ": ", item.bytes, "\n");
    };
    list("output", output_bytes, output);
    list("workspace", workspace_bytes, workspace);
    return chunks > 1 ? lines + detail::concat("in ", chunks, " chunks\n") : lines;
  }

  /// Writes `summary()`.
  template <class Traits>
  friend std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                                      const MemoryPlan& plan) {
    return out << plan.summary();
  }
};

namespace detail {

ODEFUSE_DETAIL_COLD inline void add_item(std::vector<MemoryPlan::Item>& items, std::size_t& total,
                                         const std::string& purpose, std::size_t bytes) {
  if (bytes == 0) return;
  total += bytes;
  for (MemoryPlan::Item& item : items) {
    if (item.purpose != purpose) continue;
    item.bytes += bytes;
    return;
  }
  items.push_back({purpose, bytes});
}

ODEFUSE_DETAIL_COLD inline void add_workspace(MemoryPlan& plan, const std::string& purpose,
                                              std::size_t bytes) {
  add_item(plan.workspace, plan.workspace_bytes, purpose, bytes);
}

}  // namespace detail
}  // namespace odefuse
