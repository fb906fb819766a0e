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

/// What a spreadsheet shows for a number that is too wide, or, in capitals, for an error in any language. At
/// the start of a line it could also be a comment.
inline bool is_hashed_cell(std::string_view field) {
  return field.size() > 1 && field[0] == '#' &&
         (trim(field, "#").empty() || field == "#NV" ||
          (field.ends_with('!') &&
           field.find_first_of(" abcdefghijklmnopqrstuvwxyz") == std::string_view::npos));
}

/// Whether `text` starts with what follows the 1 in an infinity or NaN of Microsoft's printf, as in 1.#INF00.
inline bool is_windows_non_finite(std::string_view text) {
  constexpr std::string_view names[] = {"#INF", "#IND", "#QNAN", "#SNAN", "#QNB", "#SNB",
                                        "#IO",  "#QO",  "#SO",   "#J",    "#R"};
  return (text.starts_with('.') || text.starts_with(',')) &&
         std::ranges::count(names, trim(text.substr(1, text.find_first_of(" \t,;|\"", 1) - 1), "0eE+")) > 0;
}

inline bool is_number_with_any_mark(std::string_view field) {
  return parse_number(field, '.') || parse_number(field, ',');
}

/// Whether `fields` and then `last` are two or more numbers, and nothing else.
inline bool is_row_so_far(const Fields& fields, std::string_view last) {
  return fields.size() + (last.empty() ? 0 : 1) > 1 && (last.empty() || is_number_with_any_mark(last)) &&
         std::ranges::all_of(fields, is_number_with_any_mark);
}

/// Leaves out a comment. A space as the `delimiter` stands for any run of spaces and tabs. In `free_text`
/// only a # at the start of the line, or after a space, begins a comment.
inline void split_fields(std::string_view line, char delimiter, bool free_text, Fields& fields) {
  fields.clear();
  bool quoted = false;
  std::size_t start = 0;
  for (std::size_t i = 0; i <= line.size(); ++i) {
    const char c = i < line.size() ? line[i] : '\n';
    if (c == '"') quoted = !quoted;
    const auto field = [&] { return trim(line.substr(start, i - start), " \t\"'"); };
    // These marks are no comment: 5% and 5 % are not 5, #N/A is a missing value, and 1.#INF is not 1.
    const bool spaced = i == 0 || line[i - 1] == ' ' || line[i - 1] == '\t';
    const auto opens_comment = [&] {
      const std::string_view rest = line.substr(i);
      if (c == '#')
        return !is_sheet_error(rest) &&
               (spaced || (!free_text && !is_windows_non_finite(line.substr(i - 1))));
      if (c == '!' || rest.starts_with("//")) return spaced || is_row_so_far(fields, field());
      if (c != '%') return false;
      const std::string_view remark = trim(rest.substr(1), " ");
      return trim(line.substr(0, i), " \t").empty() ||
             (spaced && !remark.empty() && remark[0] != delimiter && is_row_so_far(fields, field()));
    };
    const bool comment = !quoted && opens_comment();
    const bool delimits = !quoted && (c == delimiter || (delimiter == ' ' && c == '\t'));
    if (!delimits && !comment && c != '\n') continue;
    if (!field().empty() || delimiter != ' ') fields.push_back(field());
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
  return std::ranges::count(marks, field) > 0 || is_sheet_error(field) || field.starts_with("Err:") ||
         trim(field, "*").empty() || is_windows_non_finite(trim(field, "+-1"));
}

/// Whether all but the first field are words that differ, as the marks of a row's missing values do not.
inline bool has_names_after_first(const Fields& fields) {
  return std::all_of(fields.begin() + 1, fields.end(), [&](std::string_view field) {
    constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    const bool word =
        field.find_first_of(letters) == 0 || field.find_first_of("0123456789") == std::string_view::npos;
    return word && !is_missing_value(field) && std::ranges::count(fields, field) == 1;
  });
}

inline bool is_label_of_sum(std::string_view field) {
  constexpr std::string_view labels[] = {"Total", "total", "TOTAL", "Grand Total", "Sum", "sum", "SUM"};
  return std::ranges::count(labels, field) > 0;
}

/// A number with a flag or a bound, such as 1.5* or <2.
inline bool is_marked_number(std::string_view field, char decimal) {
  return parse_number(trim(field, "*<>~?$"), decimal).has_value();
}

/// Cuts a word where fields of a fixed width touch, as in 1.0-2.0, 1.000200.000 and 1.0****.
inline Fields touching_cells(std::string_view word) {
  constexpr std::size_t least_digits = 4;  // between two points, or it could be a date
  Fields cells;
  const bool whole = is_number_with_any_mark(word);
  for (std::size_t i = 1, decimals = 0; !whole && i < word.size(); ++i) {
    if (word[i - 1] == '.' || decimals > 0) ++decimals;  // with the point
    const bool sign = (word[i] == '-' || word[i] == '+') && is_digit(word[i - 1]);
    if ((word[i] == '*') == (word[i - 1] == '*') && !(sign && decimals > 0) &&
        !(word[i] == '.' && decimals > least_digits))
      continue;
    cells.push_back(word.substr(0, i));
    word.remove_prefix(i);
    i = decimals = 0;
  }
  cells.push_back(word);
  return cells;
}

/// The numbers, good or damaged, that a line starts with. Dashes and single stars could be part of a title,
/// as is a range before a word: 0.5-1.5 GeV.
inline Fields leading_cells(const Fields& fields) {
  const auto is_cell = [](std::string_view cell) {
    return is_number_with_any_mark(trim(cell.substr(0, cell.find('%')), "<>~?$,;:")) ||
           (is_missing_value(cell) && cell.size() != 1 && !cell.starts_with("--") && cell != "...");
  };
  Fields cells;
  for (std::size_t words = 0; words < fields.size(); ++words) {
    const std::string_view word = fields[words].substr(0, fields[words].find_first_of(" \t"));
    const Fields own = touching_cells(word);
    const bool numeric = std::ranges::all_of(own, is_cell);
    if (numeric) cells.insert(cells.end(), own.begin(), own.end());
    if (!numeric || word != fields[words]) return cells.size() > words + (numeric ? 1 : 0) ? Fields{} : cells;
  }
  return cells;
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
