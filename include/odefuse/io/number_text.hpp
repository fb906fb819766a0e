// Numbers as people and programs write them in text files, read the same way in every locale.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace odefuse::detail {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Reads a whole field with `decimal` as its decimal mark. NaN and infinity are numbers here, and hexadecimal
/// ones are not. It uses `strtod`, as libc++ has no `from_chars` for `double` before version 20.
inline std::optional<double> parse_number(std::string_view field, char decimal) {
  constexpr std::string_view other_characters = "0123456789+-eEinfatyINFATY";
  std::string plain;
  for (std::size_t i = 0; i < field.size(); ++i) {
    const char c = field[i];
    // Fortran writes 1.0D-3, and drops the letter before three digits: 1.0-103.
    const bool bare_exponent = (c == '-' || c == '+') && i > 0 && is_digit(field[i - 1]) &&
                               field.size() - i == 4 &&
                               field.substr(0, i).find(decimal) != std::string_view::npos;
    if (bare_exponent) plain += 'e';
    if (c == decimal) {
      // This prints 0 and then the mark that strtod expects in the program's locale.
      char zero[16];
      std::snprintf(zero, sizeof zero, "%#.0f", 0.0);
      plain += zero + 1;
    } else if (c == 'D' || c == 'd') {
      plain += 'e';
    } else if (other_characters.find(c) != std::string_view::npos) {
      plain += c;
    } else {
      return std::nullopt;
    }
  }
  char* end = nullptr;
  const double value = std::strtod(plain.c_str(), &end);
  if (plain.empty() || *end != 0) return std::nullopt;
  return value;
}

/// The same with commas between the thousands.
inline std::optional<double> parse_grouped_number(std::string_view field) {
  const std::size_t point = std::min(field.find('.'), field.size());
  std::string plain(field);
  for (std::size_t at = point; at > 4 && field[at - 4] == ',' && is_digit(field[at - 5]); at -= 4)
    plain.erase(at - 4, 1);
  return parse_number(plain, '.');
}

/// Whether a field such as 1,234 could have a thousands separator in place of a decimal comma.
inline bool may_be_thousands(std::string_view field) {
  if (!field.empty() && (field[0] == '-' || field[0] == '+')) field.remove_prefix(1);
  const std::size_t comma = field.find(',');
  return comma >= 1 && comma <= 3 && field.size() == comma + 4 && field[0] != '0' &&
         field.find_first_not_of("0123456789,") == std::string_view::npos;
}

/// Gives the signs and spaces of typeset numbers their ASCII form. `text` has no zero bytes, so a character
/// of UTF-16 is its other bytes, in either order.
inline std::string plain_signs(std::string text) {
  constexpr std::pair<std::string_view, std::string_view> spellings[] = {
      {"\xef\xbb\xbf", ""},  {"\xff\xfe", ""},      {"\xfe\xff", ""},
      {"\x1a", ""},                                                     // start and end of a file
      {"\xe2\x88\x92", "-"}, {"\x12\x22", "-"},     {"\x22\x12", "-"},  // minus
      {"\xe2\x80\x93", "-"}, {"\x13\x20", "-"},     {"\x20\x13", "-"},
      {"\x96", "-"},  // en dash
      {"\xe2\x80\x89", " "}, {"\xe2\x80\xaf", " "}, {"\xc2\xa0", " "},
      {"\xa0", " "}};  // spaces
  for (const auto& [from, to] : spellings) {
    std::string plain;
    std::size_t start = 0;
    for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + from.size())) {
      // After another byte outside ASCII, a single one is part of a letter in UTF-8.
      if (from.size() == 1 && at > start && static_cast<unsigned char>(text[at - 1]) >= 0x80) continue;
      plain.append(text, start, at - start).append(to);
      start = at + from.size();
    }
    if (start > 0) text = plain.append(text, start);
  }
  return text;
}

}  // namespace odefuse::detail
