// Where the checkpoints of one trajectory lie: in a ring of pages, which it takes from its worker's stock as
// it comes to them. So a CPU thread touches only as much memory as its trajectories hold at one time.
#pragma once

#include <cstdint>
#include <cstring>

#include "odefuse/core/config.hpp"

namespace odefuse::detail {

/// Places and sizes count numbers. A checkpoint belongs to the page in which it begins, so the memory of a
/// page is longer than the page by the largest.
struct PageLayout {
  static constexpr int most_pages = 64;
  /// A page holds this many of the largest checkpoint, unless it is the only one.
  static constexpr int least_checkpoints = 32;

  std::int64_t size = 0;
  std::int64_t stride = 0;
  int count = 1;  ///< a power of 2

  ODEFUSE_DETAIL_INLINE std::int64_t capacity() const { return count * size; }
};

/// Cuts the memory for `room` numbers, and for the `largest` checkpoint beyond them, into up to `most` pages.
/// All three sizes are multiples of `unit`.
constexpr PageLayout lay_out_pages(std::int64_t room, std::int64_t largest, std::int64_t unit, int most) {
  int count = most;
  while (count > 1 && room < count * largest * PageLayout::least_checkpoints) count /= 2;
  const std::int64_t stride = (room + largest) / (count * unit) * unit;
  return {stride - largest, stride, count};
}

/// The pages that no trajectory holds. Those that have been used come first.
template <class T>
struct PageStock {
  T* used;  ///< each begins with the address of the next
  T* fresh;

  ODEFUSE_DETAIL_INLINE T* take(std::int64_t stride) {
    T* const page = used != nullptr ? used : fresh;
    if (used != nullptr) {
      memcpy(static_cast<void*>(&used), page, sizeof used);
    } else {
      fresh += stride;
    }
    return page;
  }

  ODEFUSE_DETAIL_INLINE void give_back(T* page) {
    memcpy(page, static_cast<const void*>(&used), sizeof used);
    used = page;
  }
};

/// Without a `stock` it keeps its one page, and is only read, as the members of a team need.
template <class T>
struct PageRing {
  PageLayout layout;
  PageStock<T>* stock;
  T* pages[PageLayout::most_pages];

  /// The page must have been taken.
  ODEFUSE_DETAIL_INLINE T* at(std::int64_t place) const { return pages[number(place)] + place % layout.size; }

  ODEFUSE_DETAIL_INLINE T* take(std::int64_t place) {
    if (T*& page = pages[number(place)]; page == nullptr) page = stock->take(layout.stride);
    return at(place);
  }

  /// Gives back the page of `place`, unless the checkpoint that begins `previous` before it is there too.
  ODEFUSE_DETAIL_INLINE void leave(std::int64_t place, std::int64_t previous) {
    if (place % layout.size < previous) give_back(pages[number(place)]);
  }

  ODEFUSE_DETAIL_INLINE void give_back_all() {
    for (int n = 0; n < layout.count; ++n) give_back(pages[n]);
  }

 private:
  ODEFUSE_DETAIL_INLINE std::int64_t number(std::int64_t place) const {
    return place / layout.size & (layout.count - 1);
  }

  ODEFUSE_DETAIL_INLINE void give_back(T*& page) {
    if (stock == nullptr || page == nullptr) return;
    stock->give_back(page);
    page = nullptr;
  }
};

}  // namespace odefuse::detail
