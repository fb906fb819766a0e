// Tells whether the host can record a functor that is meant for a GPU.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>
#include <vector>

#include "odefuse/system/table_layout.hpp"

namespace odefuse::detail {

/// The arrays of tables that are on a device. A recording notes their addresses, and never reads them.
class DeviceTables {
 public:
  static std::shared_ptr<const void> enter(std::shared_ptr<const void> array) {
    const std::lock_guard lock(mutex);
    std::erase_if(arrays(), [](const auto& known) { return known.expired(); });
    arrays().emplace_back(array);
    return array;
  }

  static bool has(const void* pointer) {
    const std::lock_guard lock(mutex);
    return std::ranges::any_of(arrays(), [&](const auto& known) { return known.lock().get() == pointer; });
  }

 private:
  static std::vector<std::weak_ptr<const void>>& arrays() {
    static std::vector<std::weak_ptr<const void>> list;
    return list;
  }

  static inline std::mutex mutex;
};

/// Whether a word of `functor`, outside its table views, is an address that only a device can read.
template <class Runtime, class F>
bool points_to_device(const F& functor) {
  for (std::size_t offset = 0; offset + sizeof(void*) <= sizeof functor; offset += sizeof(void*)) {
    const void* word = nullptr;
    std::memcpy(static_cast<void*>(&word), reinterpret_cast<const char*>(&functor) + offset, sizeof word);
    if (word != nullptr && Runtime::space_of(word) != host_space && !DeviceTables::has(word)) return true;
  }
  return false;
}

}  // namespace odefuse::detail
