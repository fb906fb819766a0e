// The limits that Linux control groups put on this process. Slurm and containers nest them, and a limit at
// any level holds. `root` is where the file system starts, for tests.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <limits>
#include <memory>
#include <string>

#include "odefuse/core/config.hpp"

namespace odefuse::detail {

inline constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

template <class Body>
void each_line(const std::string& path, Body body) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "r"), &std::fclose);
  char line[4096];
  while (file && std::fgets(line, sizeof line, file.get()) != nullptr) body(line);
}

/// The number that `format` finds on a line of a system file.
ODEFUSE_DETAIL_COLD inline std::size_t read_system_figure(const std::string& path, const char* format,
                                                          std::size_t otherwise = unlimited) {
  each_line(path, [&](const char* line) { std::sscanf(line, format, &otherwise); });
  return otherwise;
}

/// Calls `body(folder)` for this process's group and those above it, in version 2 and in version 1 of
/// `controller`. Inside a container only the outer of those folders may exist.
template <class Body>
void each_cgroup(const std::string& root, const std::string& controller, Body body) {
  each_line(root + "/proc/self/cgroup", [&](const std::string& line) {
    const std::size_t first = line.find(':') + 1;
    const std::size_t second = line.find(':', first);
    if (second == std::string::npos) return;
    const std::string controllers = line.substr(first, second - first);
    if (!controllers.empty() && (',' + controllers + ',').find(',' + controller + ',') == std::string::npos)
      return;
    const std::string mount = root + "/sys/fs/cgroup/" + (controllers.empty() ? "." : controller);
    for (std::string group = line.substr(second + 1, line.find('\n') - second - 1);;
         group.resize(group.rfind('/'))) {
      body(mount + group + '/');
      if (group.find('/') == std::string::npos) return;
    }
  });
}

/// The least that any level has left. Cached files count as free, as the kernel drops them first.
ODEFUSE_DETAIL_COLD inline std::size_t cgroup_free_bytes(const std::string& root = "") {
  std::size_t least = unlimited;
  const auto consider = [&](const std::string& folder, const char* limit_file, const char* usage_file,
                            const char* active, const char* inactive) {
    const std::size_t limit = read_system_figure(folder + limit_file, "%zu");
    if (limit == unlimited) return;
    const std::size_t usage = read_system_figure(folder + usage_file, "%zu", 0);
    const std::size_t cached = read_system_figure(folder + "memory.stat", active, 0) +
                               read_system_figure(folder + "memory.stat", inactive, 0);
    least = std::min(least, limit - std::min(limit, usage - std::min(usage, cached)));
  };
  each_cgroup(root, "memory", [&](const std::string& folder) {
    consider(folder, "memory.max", "memory.current", "active_file %zu", "inactive_file %zu");
    consider(folder, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file %zu",
             "total_inactive_file %zu");
  });
  return least;
}

/// The tightest quota of processor time, in whole cores.
ODEFUSE_DETAIL_COLD inline std::size_t cgroup_cores(const std::string& root = "") {
  std::size_t least = unlimited;
  const auto consider = [&](std::size_t quota, std::size_t period) {
    // No quota is "max" in version 2, and -1 in version 1.
    if (quota != unlimited && period != unlimited && period > 0)
      least = std::min(least, std::max<std::size_t>((quota + period - 1) / period, 1));
  };
  each_cgroup(root, "cpu", [&](const std::string& folder) {
    consider(read_system_figure(folder + "cpu.max", "%zu"),
             read_system_figure(folder + "cpu.max", "%*s %zu"));
    consider(read_system_figure(folder + "cpu.cfs_quota_us", "%zu"),
             read_system_figure(folder + "cpu.cfs_period_us", "%zu"));
  });
  return least;
}

}  // namespace odefuse::detail
