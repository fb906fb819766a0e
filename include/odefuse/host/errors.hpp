// Messages for misuse.
#pragma once

#include <charconv>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "odefuse/core/config.hpp"

namespace odefuse::detail {

/// A part of a message. Numbers are written the same way in every locale.
class MessagePart {
 public:
  MessagePart(std::string_view words) : words_(words) {}
  MessagePart(const char* words) : words_(words) {}
  MessagePart(const std::string& words) : words_(words) {}

  template <class X>
    requires std::is_arithmetic_v<X>
  MessagePart(X number)
      : kind_(std::is_floating_point_v<X> ? real
              : std::is_signed_v<X>       ? integer
                                          : natural) {
    if constexpr (std::is_floating_point_v<X>) {
      real_ = static_cast<double>(number);
    } else {
      bits_ = static_cast<unsigned long long>(number);
    }
  }

  ODEFUSE_DETAIL_COLD static std::string join(std::initializer_list<MessagePart> pieces) {
    std::string joined;
    for (const MessagePart& piece : pieces) {
      char digits[32];
      char* end = digits + sizeof digits;
      switch (piece.kind_) {
        case real:
          end = std::to_chars(digits, end, piece.real_, std::chars_format::general, 6).ptr;
          break;
        case integer:
          end = std::to_chars(digits, end, static_cast<long long>(piece.bits_)).ptr;
          break;
        case natural:
          end = std::to_chars(digits, end, piece.bits_).ptr;
          break;
        default:
          end = digits;
      }
      joined.append(piece.words_).append(digits, static_cast<std::size_t>(end - digits));
    }
    return joined;
  }

  [[noreturn]] ODEFUSE_DETAIL_COLD static void throw_invalid_argument(
      std::initializer_list<MessagePart> pieces) {
    throw std::invalid_argument("odefuse: " + join(pieces));
  }

 private:
  enum : char { none, real, integer, natural } kind_ = none;
  std::string_view words_;
  double real_ = 0;
  unsigned long long bits_ = 0;
};

template <class... Pieces>
ODEFUSE_DETAIL_COLD std::string concat(const Pieces&... pieces) {
  return MessagePart::join({pieces...});
}

template <class... Pieces>
[[noreturn]] ODEFUSE_DETAIL_COLD void throw_invalid_argument(const Pieces&... pieces) {
  MessagePart::throw_invalid_argument({pieces...});
}

/// Checks that are shared with `solve_inline` report through an object, as a kernel cannot throw.
struct ThrowingChecks {
  ODEFUSE_DETAIL_MAY_CALL_HOST template <class... Pieces>
  ODEFUSE_HD static void refuse(const Pieces&... pieces) {
    throw_invalid_argument(pieces...);
  }
};

}  // namespace odefuse::detail
