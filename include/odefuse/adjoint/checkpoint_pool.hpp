// Hands out the memory for checkpoints.
#pragma once

#include <cstddef>
#include <cstdint>

#include "odefuse/core/arena.hpp"
#include "odefuse/system/program.hpp"

namespace odefuse::detail {

/// Each thread's memory for checkpoints: a part for each of the trajectories that it can hold at once.
template <class T>
struct CheckpointPool {
  std::int64_t capacity;  ///< of a part, in numbers
  std::int64_t largest;   ///< checkpoint
  int parts = 0;
  char* memory = nullptr;

  /// A thread's begins with the count of its free parts, and their numbers.
  ODEFUSE_DETAIL_INLINE std::size_t list_bytes() const { return whole_lines((parts + 1) * sizeof(int)); }
  ODEFUSE_DETAIL_INLINE std::size_t part_bytes() const {
    return whole_lines((capacity + largest) * sizeof(T));
  }
  ODEFUSE_DETAIL_INLINE std::size_t bytes() const { return list_bytes() + parts * part_bytes(); }

  template <int Stride>
  ODEFUSE_DETAIL_INLINE void clear() const {
    int* list = list_of<Stride>();
    list[0] = parts;
    for (int n = 0; n < parts; ++n) list[parts - n] = n;
  }

  /// The part that was given back last, as its pages are in use already.
  template <int Stride>
  ODEFUSE_DETAIL_INLINE T* take() const {
    int* list = list_of<Stride>();
    return reinterpret_cast<T*>(reinterpret_cast<char*>(list) + list_bytes() +
                                list[list[0]--] * part_bytes());
  }

  template <int Stride>
  ODEFUSE_DETAIL_INLINE void give_back(T* part) const {
    int* list = list_of<Stride>();
    const std::size_t offset = reinterpret_cast<char*>(part) - reinterpret_cast<char*>(list) - list_bytes();
    list[++list[0]] = static_cast<int>(offset / part_bytes());
  }

 private:
  template <int Stride>
  ODEFUSE_DETAIL_INLINE int* list_of() const {
    return reinterpret_cast<int*>(memory + this_thread<Stride>() * bytes());
  }
};

}  // namespace odefuse::detail
