// The memory of a solve, known before it starts.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <string>
#include <vector>

#include "odefuse/host/errors.hpp"

namespace odefuse {

struct MemoryPlan {
  struct Item {
    std::string purpose;
    std::size_t bytes;
  };

  std::size_t output_bytes = 0;  ///< what the result holds, on the host
  std::size_t workspace_bytes =
      0;                   ///< held during the solve only; for a GPU, all that it takes on the device
  std::size_t chunks = 1;  ///< kernel launches
  std::vector<Item> output;
  std::vector<Item> workspace;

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
