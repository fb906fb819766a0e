// Host memory: how much there is, and blocks of it that are not touched until they are used.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

#if defined(__linux__)
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>
#endif

#include "odefuse/core/arena.hpp"
#include "odefuse/host/cgroup.hpp"
#include "odefuse/host/errors.hpp"

namespace odefuse::detail {

/// What the kernel could hand out without swapping, within the limits of the job and of `ulimit`. `unlimited`
/// if unknown.
ODEFUSE_DETAIL_COLD inline std::size_t available_memory() {
  const std::size_t kibibytes = read_system_figure("/proc/meminfo", "MemAvailable: %zu");
  std::size_t bytes = std::min(kibibytes == unlimited ? unlimited : kibibytes * 1024, cgroup_free_bytes());
#if defined(__linux__)
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    const char* format = resource == RLIMIT_AS ? "VmSize: %zu" : "VmData: %zu";
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    const std::size_t used = 1024 * read_system_figure("/proc/self/status", format, 0);
    bytes = std::min<std::size_t>(bytes, limit.rlim_cur - std::min<std::size_t>(used, limit.rlim_cur));
  }
#endif
  return bytes;
}

/// Linux grants any allocation and kills the process that then uses too much, so this asks first.
ODEFUSE_DETAIL_COLD inline void require_memory(std::size_t bytes, const char* purpose, const char* cure) {
  constexpr std::size_t worth_asking = std::size_t{16} << 20;
  if (bytes < worth_asking) return;
  const std::size_t available = available_memory();
  if (bytes > available)
    throw_invalid_argument(purpose, " needs ", bytes, " bytes, and ", available, " are available; ", cure);
}

/// False if reading `address` would fault, as it does in a GPU's memory.
inline bool host_can_read([[maybe_unused]] const void* address) {
#if defined(__linux__)
  char byte = 0;
  const iovec to{&byte, 1};
  const iovec from{const_cast<void*>(address), 1};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT;
#else
  return true;
#endif
}

inline constexpr std::align_val_t block_alignment{cache_line_bytes};

struct FreeBlock {
  void operator()(char* block) const { ::operator delete(block, block_alignment); }
};

using Block = std::unique_ptr<char, FreeBlock>;

ODEFUSE_DETAIL_COLD inline Block allocate_block(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  Block block(static_cast<char*>(::operator new(bytes, block_alignment)));
#if defined(MADV_HUGEPAGE)
  // Faulting in small pages can cost more than the solve that fills them.
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(block.get()) % huge_page;
  if (bytes >= skipped + huge_page)
    madvise(block.get() + skipped, (bytes - skipped) / huge_page * huge_page, MADV_HUGEPAGE);
#endif
  return block;
}

}  // namespace odefuse::detail
