// Splits the lines of a table file: rows into fields, and headers into the names of columns.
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
  constexpr std::string_view marks[] = {"",     "NA", "N/A", "n/a", "na",  "<NA>", "null", "NULL",
                                        "None", "-",  "--",  "---", "...", "?",    ".",    "missing"};
  return std::ranges::count(marks, field) > 0 || is_sheet_error(field) || trim(field, "*").empty();
}

/// A number between marks that are not letters, such as 1.5* or <2.
inline bool is_marked_number(std::string_view field, char decimal) {
  const auto kept = [](char c) { return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z'); };
  while (!field.empty() && !kept(field.front())) field.remove_prefix(1);
  while (!field.empty() && !kept(field.back())) field.remove_suffix(1);
  return parse_number(field, decimal).has_value();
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

/// The names of a header like CLASS's, "1:z  2:proper time [Gyr]". None if it is not one.
inline Fields numbered_names(std::string_view line) {
  Fields names;
  for (int number = 2; line.starts_with(std::to_string(number - 1) + ":"); ++number) {
    line.remove_prefix(line.find(':') + 1);
    const std::size_t end = std::min(line.find(std::to_string(number) + ":"), line.size());
    names.push_back(trim(line.substr(0, end), " \t,;"));
    line.remove_prefix(end);
  }
  return names;
}

/// Splits at each run of at least `least` spaces, or with a tab. A unit in brackets stays with its name.
inline Fields spaced_names(std::string_view line, std::size_t least) {
  Fields names;
  int depth = 0;
  for (std::size_t i = 0, start = 0; i <= line.size(); ++i) {
    const char c = i < line.size() ? line[i] : '\n';
    depth += c == '[' || c == '(' ? 1 : c == ']' || c == ')' ? -1 : 0;
    const std::size_t next = std::min(line.find_first_not_of(" \t", i), line.size());
    const std::string_view gap = line.substr(i, next - i);
    const bool unit = next < line.size() && (line[next] == '[' || line[next] == '(');
    if (c != '\n' && (depth > 0 || (gap.size() < least && gap.find('\t') == std::string_view::npos) ||
                      (unit && gap == " ")))
      continue;
    names.push_back(line.substr(start, i - start));
    start = next;
    i = std::max(i + 1, next) - 1;
  }
  return names;
}

/// The ways to read a line as a header, which may be a comment, above rows with that delimiter.
inline std::vector<Fields> header_readings(std::string_view line, char delimiter) {
  Fields plain;
  split_fields(line, delimiter, true, plain);
  drop_empty_ends(plain, delimiter == '|' ? 0 : plain.size());
  line = trim(line, " \t");
  const std::size_t marks = line.starts_with("//") ? 2 : std::min(line.find_first_not_of("#%!"), line.size());
  if (marks == 0 && delimiter != ' ') return {plain};
  line = trim(line.substr(marks), " \t");
  std::vector<Fields> readings = {numbered_names(line), plain, spaced_names(line, 1), spaced_names(line, 2)};
  for (const char other : {delimiter, ',', ';'}) split_fields(line, other, true, readings.emplace_back());
  return readings;
}

/// The columns with that name or, if there are none, with that name before a unit in brackets.
inline std::vector<std::size_t> columns_named(const Fields& labels, std::string_view name) {
  std::vector<std::size_t> exact;
  std::vector<std::size_t> before_unit;
  for (std::size_t c = 0; c < labels.size(); ++c) {
    if (labels[c] == name) exact.push_back(c);
    const bool has_unit = labels[c].ends_with(']') || labels[c].ends_with(')');
    if (has_unit && trim(labels[c].substr(0, labels[c].find_first_of("[(", 1)), " ") == name)
      before_unit.push_back(c);
  }
  return exact.empty() ? before_unit : exact;
}

}  // namespace odefuse::detail
