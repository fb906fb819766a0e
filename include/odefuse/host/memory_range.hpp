// The caller's arrays, on the host or on a device.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include "odefuse/host/memory.hpp"

namespace odefuse::detail {

template <class X>
struct Located {
  using Element = std::remove_const_t<X>;
  X* data;
  std::size_t size;
  bool device_type;  ///< the range's type says that it is on a device; a plain pointer may be there too
};

/// Thrust's device containers are known by their wrapped pointer, so that no header here needs Thrust.
template <class Range>
concept DeviceRange = requires(Range& range) {
  range.size();
  requires std::is_pointer_v<decltype(range.data().get())>;
};

template <class Range>
concept MemoryRange = DeviceRange<Range> || requires(Range& range) {
  std::size(range);
  requires std::is_pointer_v<decltype(std::data(range))>;
};

template <MemoryRange Range>
auto locate(Range& range) {
  if constexpr (DeviceRange<Range>) {
    return Located<std::remove_pointer_t<decltype(range.data().get())>>{range.data().get(), range.size(),
                                                                        true};
  } else {
    const auto size = static_cast<std::size_t>(std::size(range));
    return Located<std::remove_pointer_t<decltype(std::data(range))>>{std::data(range), size, false};
  }
}

/// For host code, which must not start a vendor's runtime in order to ask.
template <class X>
bool on_host(const Located<X>& range) {
  return !range.device_type && (range.size == 0 || host_can_read(range.data));
}

}  // namespace odefuse::detail
