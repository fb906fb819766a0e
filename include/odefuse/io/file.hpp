// Reads a whole file, and writes one so that a failure leaves what was there.
#pragma once

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include <sys/stat.h>
#include <unistd.h>

#include "odefuse/host/errors.hpp"

namespace odefuse::detail {

/// A string, or a `std::filesystem::path`, whose header is slow to compile.
template <class P>
concept FilePath =
    std::is_convertible_v<const P&, std::string_view> || requires(const P& path) { path.string(); };

template <FilePath P>
std::string path_string(const P& path) {
  if constexpr (std::is_convertible_v<const P&, std::string_view>) {
    return std::string(std::string_view(path));
  } else {
    return path.string();
  }
}

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

using File = std::unique_ptr<std::FILE, CloseFile>;

inline std::string read_file(const std::string& path, std::size_t limit) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) throw_invalid_argument("cannot open ", path, ": ", std::strerror(errno));
  struct stat facts{};
  const bool too_large =
      fstat(fileno(file.get()), &facts) == 0 && static_cast<std::size_t>(facts.st_size) > limit;
  std::string bytes;
  char piece[16384];
  for (std::size_t got = sizeof piece; got == sizeof piece;) {
    if (too_large || bytes.size() > limit)
      throw_invalid_argument(path, " is over the limit of ", limit, " bytes for a table; thin it out");
    got = std::fread(piece, 1, sizeof piece, file.get());
    bytes.append(piece, got);
  }
  if (std::ferror(file.get()) != 0) throw_invalid_argument("cannot read ", path, ": ", std::strerror(errno));
  return bytes;
}

/// Writes beside the target, and takes its place in `commit` only.
class SafeWriter {
 public:
  explicit SafeWriter(const std::string& path) : target_(path) {
    static std::atomic<unsigned> serial = 0;
    struct stat old{};
    const bool exists = stat(path.c_str(), &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
      throw_invalid_argument("cannot write ", path, ": it is not a regular file");
    // A link is followed, so that it is the file that is replaced.
    const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), &std::free);
    if (real) target_ = real.get();
    if (exists && access(path.c_str(), W_OK) != 0) fail();
    draft_ = concat(target_, ".", getpid(), ".", serial++, ".part");
    file_.reset(std::fopen(draft_.c_str(), "wbx"));
    if (!file_) fail();
    if (exists) fchmod(fileno(file_.get()), old.st_mode & 07777);
  }

  SafeWriter(const SafeWriter&) = delete;
  SafeWriter& operator=(const SafeWriter&) = delete;

  ~SafeWriter() {
    if (!draft_.empty()) std::remove(draft_.c_str());
  }

  void write(const void* data, std::size_t bytes) {
    if (bytes > 0 && std::fwrite(data, 1, bytes, file_.get()) != bytes) fail();
  }
  void write(std::string_view words) { write(words.data(), words.size()); }

  void commit() {
    if (std::fflush(file_.get()) != 0 || fsync(fileno(file_.get())) != 0 ||
        std::fclose(file_.release()) != 0 || std::rename(draft_.c_str(), target_.c_str()) != 0) {
      fail();
    }
    draft_.clear();
  }

 private:
  [[noreturn]] void fail() const {
    throw std::runtime_error(concat("odefuse: cannot write ", target_, ": ", std::strerror(errno)));
  }

  std::string target_;
  std::string draft_;
  File file_;
};

}  // namespace odefuse::detail
