// Counts the bytes that a program holds through operator new. Include it in one file of the program.
#pragma once

#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <new>

namespace problems::heap {

inline std::atomic<std::size_t> held = 0;
inline std::atomic<std::size_t> peak = 0;

/// The most that `call` holds at once, beyond what was held before it.
template <class Call>
std::size_t peak_of(Call call) {
  const std::size_t before = peak = held.load();
  call();
  return peak - before;
}

inline void* take(std::size_t bytes, std::size_t alignment) {
  void* block = nullptr;
  if (posix_memalign(&block, alignment, bytes) != 0) throw std::bad_alloc();
  const std::size_t now = held += malloc_usable_size(block);
  for (std::size_t seen = peak; seen < now && !peak.compare_exchange_weak(seen, now);) {
  }
  return block;
}

[[gnu::noinline]] inline void give_back(void* block) {
  held -= malloc_usable_size(block);
  std::free(block);
}

}  // namespace problems::heap

// NOLINTBEGIN(misc-definitions-in-headers): replacements cannot be inline.
void* operator new(std::size_t bytes) { return problems::heap::take(bytes, alignof(std::max_align_t)); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return problems::heap::take(bytes, static_cast<std::size_t>(alignment));
}
void operator delete(void* block) noexcept { problems::heap::give_back(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { problems::heap::give_back(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  problems::heap::give_back(block);
}
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  problems::heap::give_back(block);
}
// NOLINTEND(misc-definitions-in-headers)
