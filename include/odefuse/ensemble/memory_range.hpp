// The caller's arrays, on the host or on a device.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

namespace odefuse::detail {

template <class X>
struct Located {
  using Element = std::remove_const_t<X>;
  X* data;
  std::size_t size;
  bool on_device;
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

}  // namespace odefuse::detail
