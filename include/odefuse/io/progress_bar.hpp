// A progress bar for a terminal.
#pragma once

#include <unistd.h>

#include <cstdio>
#include <string>

#include "odefuse/options/progress.hpp"

namespace odefuse {
namespace detail {

inline std::string progress_line(const Progress& progress) {
  constexpr std::size_t width = 24;
  const auto done = static_cast<double>(progress.done);
  const double share = progress.total > 0 ? done / static_cast<double>(progress.total) : 1;
  const auto filled = static_cast<std::size_t>(share * width);
  std::string line = concat("[", std::string(filled, '#'), std::string(width - filled, '.'), "] ",
                            progress.done, "/", progress.total);
  if (progress.done == 0 || progress.seconds <= 0) return line;
  const auto seconds =
      static_cast<long long>(progress.finished ? progress.seconds : progress.seconds * (1 / share - 1));
  return line + concat("  ", done / progress.seconds, "/s  ", seconds / 60, seconds % 60 < 10 ? ":0" : ":",
                       seconds % 60, progress.finished ? " in all" : " left");
}

}  // namespace detail

/// Shows the share done, the rate and the time left on `terminal`. It is silent if that is a file or a pipe.
inline detail::ProgressOption progress_bar(std::FILE* terminal = stderr) {
  if (isatty(fileno(terminal)) == 0) return {};
  return on_progress([terminal](const Progress& progress) {
    std::fprintf(terminal, "\r%s\x1b[K%s", detail::progress_line(progress).c_str(),
                 progress.finished ? "\n" : "");
    std::fflush(terminal);
  });
}

}  // namespace odefuse
