// Numbers as people and programs write them in text files, read the same way in every locale.
#pragma once

#include <charconv>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace odefuse::detail {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Reads a whole field with `decimal` as its decimal mark. NaN and infinity are numbers here.
inline std::optional<double> parse_number(std::string_view field, char decimal) {
  if (field.size() > 1 && field[0] == '+' && field[1] != '-') field.remove_prefix(1);
  std::string plain;
  for (std::size_t i = 0; i < field.size(); ++i) {
    const char c = field[i];
    if (c == '.' && decimal != '.') return std::nullopt;
    // Fortran writes 1.0D-3, and drops the letter before three digits: 1.0-103.
    const bool bare_exponent = (c == '-' || c == '+') && i > 0 && is_digit(field[i - 1]) &&
                               field.size() - i == 4 &&
                               field.substr(0, i).find(decimal) != std::string_view::npos;
    if (bare_exponent) plain += 'e';
    plain += c == decimal ? '.' : c == 'D' || c == 'd' || c == 'E' ? 'e' : c;
  }
  double value = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  if (error == std::errc::invalid_argument || end != plain.data() + plain.size()) return std::nullopt;
  if (error == std::errc()) return value;
  return plain.find("e-") != std::string::npos ? 0 : std::numeric_limits<double>::infinity();
}

/// Whether a field such as 1,234 could have a thousands separator in place of a decimal comma.
inline bool may_be_thousands(std::string_view field) {
  if (!field.empty() && (field[0] == '-' || field[0] == '+')) field.remove_prefix(1);
  const std::size_t comma = field.find(',');
  return comma >= 1 && comma <= 3 && field.size() == comma + 4 && field[0] != '0' &&
         field.find_first_not_of("0123456789,") == std::string_view::npos;
}

/// Brings UTF-8, UTF-16 and 8-bit text to a form in which everything that makes up a table is ASCII.
inline std::string normalise_text(std::string_view bytes) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(bytes[i]); };
  const bool big_endian = bytes.size() >= 2 && (bytes.starts_with("\xfe\xff") || bytes[0] == 0);
  const bool wide = big_endian || (bytes.size() >= 2 && (bytes.starts_with("\xff\xfe") || bytes[1] == 0));
  std::string text;
  for (std::size_t i = 0; i + (wide ? 1 : 0) < bytes.size(); ++i) {
    unsigned code = byte(i);
    if (wide) {
      ++i;
      code = big_endian ? code << 8 | byte(i) : code | byte(i) << 8;
    } else if (code == 0xc2 && i + 1 < bytes.size() && byte(i + 1) == 0xa0) {
      code = byte(++i);
    } else if ((code == 0xe2 || code == 0xef) && i + 2 < bytes.size() && byte(i + 1) >= 0x80 &&
               byte(i + 2) >= 0x80) {
      code = (code & 0xfU) << 12 | (byte(i + 1) & 0x3fU) << 6 | (byte(i + 2) & 0x3fU);
      i += 2;
    }
    if (code == 0xfeff || code == 0x1a) continue;  // a byte order mark, and the end-of-file mark of DOS
    const bool space = code == 0xa0 || code == 0x2009 || code == 0x202f;
    text += code == 0x2212 ? '-' : space ? ' ' : code < 0x80 && code != 0 ? static_cast<char>(code) : '?';
  }
  return text;
}

}  // namespace odefuse::detail
