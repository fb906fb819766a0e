// Splits a table file into lines and fields, and tells what a field holds.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "odefuse/io/number_text.hpp"

namespace odefuse::detail {

using Fields = std::vector<std::string_view>;

inline std::string_view trim(std::string_view field, std::string_view around) {
  const std::size_t first = field.find_first_not_of(around);
  return first == std::string_view::npos ? ""
                                         : field.substr(first, field.find_last_not_of(around) + 1 - first);
}

/// Takes it off the front of `text`.
inline std::string_view next_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(
      std::min(text.size(), line.size() + (text.substr(line.size()).starts_with("\r\n") ? 2 : 1)));
  return line;
}

inline bool is_sheet_error(std::string_view field) {
  return field.starts_with("#N/A") || field.starts_with("#DIV/0!") || field.starts_with("#VALUE!") ||
         field.starts_with("#NUM!") || field.starts_with("#REF!") || field.starts_with("#NAME?");
}

/// Leaves out a comment. A space as the `delimiter` stands for any run of spaces and tabs. In `free_text`
/// only a mark at the start of the line, or after a space, begins a comment.
inline void split_fields(std::string_view line, char delimiter, bool free_text, Fields& fields) {
  fields.clear();
  bool quoted = false;
  std::size_t start = 0;
  for (std::size_t i = 0; i <= line.size(); ++i) {
    const char c = i < line.size() ? line[i] : '\n';
    if (c == '"') quoted = !quoted;
    // Inside a field these marks are no comment: 5% is not 5, and #N/A is a missing value.
    const bool spaced = i == 0 || line[i - 1] == ' ' || line[i - 1] == '\t';
    const bool comment =
        !quoted && ((c == '#' && (spaced || !free_text) && !is_sheet_error(line.substr(i))) ||
                    (c == '%' && trim(line.substr(0, i), " \t").empty()) ||
                    (spaced && (c == '!' || line.substr(i).starts_with("//"))));
    const bool delimits = !quoted && (c == delimiter || (delimiter == ' ' && c == '\t'));
    if (!delimits && !comment && c != '\n') continue;
    const std::string_view field = trim(line.substr(start, i - start), " \t\"'");
    if (!field.empty() || delimiter != ' ') fields.push_back(field);
    start = i + 1;
    if (comment) break;
  }
}

inline void drop_empty_ends(Fields& fields, std::size_t keep_front_up_to) {
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
  while (fields.size() > keep_front_up_to && fields.front().empty()) fields.erase(fields.begin());
}

/// What programs and people write for a value that is not there.
inline bool is_missing_value(std::string_view field) {
  constexpr std::string_view marks[] = {"",  "NA", "N/A", "n/a", "na", "<NA>", "null",    "NULL", "None",
                                        "-", "--", "---", "...", "?",  ".",    "missing", "n.d.", "ND"};
  return std::ranges::count(marks, field) > 0 || is_sheet_error(field) || trim(field, "*").empty();
}

inline bool is_label_of_sum(std::string_view field) {
  constexpr std::string_view labels[] = {"Total", "total", "TOTAL", "Grand Total", "Sum", "sum", "SUM"};
  return std::ranges::count(labels, field) > 0;
}

/// A number with a flag or a bound, such as 1.5* or <2.
inline bool is_marked_number(std::string_view field, char decimal) {
  return parse_number(trim(field, "*<>~?$"), decimal).has_value();
}

/// Whether a line starts with a number and is mostly numbers, whatever its delimiter and decimal mark.
inline bool is_mostly_numbers(const Fields& fields) {
  std::size_t words = 0;
  std::size_t numbers = 0;
  for (std::string_view rest : fields) {
    while (!(rest = trim(rest, " \t,;|\"")).empty()) {
      const std::size_t end = std::min(rest.find_first_of(" \t,;|"), rest.size());
      numbers += parse_number(rest.substr(0, end), '.') ? 1 : 0;
      if (numbers == 0) return false;
      ++words;
      rest.remove_prefix(end);
    }
  }
  return 2 * numbers > words;
}

}  // namespace odefuse::detail
