// Device memory that serves one run after another.
#pragma once

#include <cstddef>
#include <memory>

namespace odefuse::detail {

class KeptBlock {
 public:
  std::size_t bytes() const { return bytes_; }

  /// The content is lost if it has to grow.
  template <class Runtime>
  char* reserve(Runtime& runtime, std::size_t bytes) {
    if (bytes > bytes_) {
      if (block_) runtime.synchronise();
      block_.reset();
      bytes_ = 0;
      block_ = runtime.allocate(bytes);
      bytes_ = bytes;
    }
    return block_.get();
  }

 private:
  std::shared_ptr<char> block_;
  std::size_t bytes_ = 0;
};

}  // namespace odefuse::detail
