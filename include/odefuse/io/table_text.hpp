// Parses the text of a table. It is read in every dialect (delimiter and decimal mark) that could apply. With
// the number of columns known, at most one set of values fits; if none does, the reading that came furthest
// names the fault.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "odefuse/host/errors.hpp"
#include "odefuse/io/number_text.hpp"

namespace odefuse::detail {

struct Dialect {
  char delimiter;  ///< a space stands for any run of spaces and tabs
  char decimal;
};

/// A template only so that programs that read no table do not compile it.
template <class Real = double>
class TableText {
 public:
  std::vector<Real> cells;  ///< by rows
  std::string fault;        ///< empty if the text was read

  /// The best reading of `bytes` as rows of `columns` numbers.
  static TableText read(std::string_view bytes, std::size_t columns) {
    const std::string text = normalise_text(bytes);
    TableText best(text, columns, {',', '.'});
    constexpr Dialect others[] = {{';', '.'},  {'\t', '.'}, {' ', '.'}, {'|', '.'}, {';', ','},
                                  {'\t', ','}, {' ', ','},  {'|', ','}, {',', ','}};
    for (const Dialect dialect : others) {
      TableText other(text, columns, dialect);
      // A dialect that takes the first rows for a title can succeed too, so the one that read most decides.
      if (other.numbers_ > best.numbers_ || (other.numbers_ == best.numbers_ && other.fault.empty()))
        best = std::move(other);
    }
    return best;
  }

 private:
  TableText(std::string_view text, std::size_t columns, Dialect dialect)
      : columns_(columns), dialect_(dialect) {
    while (!text.empty() && fault.empty()) {
      const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
      ++line_;
      split(text.substr(0, end));
      if (!fields_.empty() && (!cells.empty() || looks_like_data())) take_row();
      text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
    }
    if (fault.empty() && cells.empty()) fault = detail::concat(": no line has ", columns, " numbers");
    if (fault.empty() && !sure_of_comma_) fault = doubt_;
  }

  static std::string_view trim(std::string_view field, std::string_view around) {
    const std::size_t first = field.find_first_not_of(around);
    return first == std::string_view::npos ? ""
                                           : field.substr(first, field.find_last_not_of(around) + 1 - first);
  }

  /// Leaves out a comment, and empty fields at either end.
  void split(std::string_view line) {
    fields_.clear();
    bool quoted = false;
    std::size_t start = 0;
    for (std::size_t i = 0; i <= line.size(); ++i) {
      const char c = i < line.size() ? line[i] : '\n';
      if (c == '"') quoted = !quoted;
      // Inside a field these marks are no comment: 5% is not 5, and #N/A is a missing value.
      const bool spaced = i == 0 || line[i - 1] == ' ' || line[i - 1] == '\t';
      const bool comment = !quoted && ((c == '#' && !is_sheet_error(line.substr(i))) ||
                                       (c == '%' && trim(line.substr(0, i), " \t").empty()) ||
                                       (spaced && (c == '!' || line.substr(i).starts_with("//"))));
      const bool delimits = !quoted && (c == dialect_.delimiter || (dialect_.delimiter == ' ' && c == '\t'));
      if (!delimits && !comment && c != '\n') continue;
      const std::string_view field = trim(line.substr(start, i - start), " \t\"'");
      if (!field.empty() || dialect_.delimiter != ' ') fields_.push_back(field);
      start = i + 1;
      if (comment) break;
    }
    while (!fields_.empty() && fields_.back().empty()) fields_.pop_back();
    while (fields_.size() > columns_ && fields_.front().empty()) fields_.erase(fields_.begin());
    if (!fields_.empty() && fields_[0].starts_with('#') && !is_sheet_error(fields_[0])) fields_.clear();
  }

  static bool is_sheet_error(std::string_view field) {
    return field.starts_with("#N/A") || field.starts_with("#DIV/0!") || field.starts_with("#VALUE!") ||
           field.starts_with("#NUM!") || field.starts_with("#REF!") || field.starts_with("#NAME?");
  }

  /// Lines before the first row are a title or a header. A damaged first row must not pass for one, whatever
  /// its delimiter and decimal mark, so this goes by its words rather than its fields.
  bool looks_like_data() const {
    std::size_t words = 0;
    std::size_t numbers = 0;
    bool leads = false;
    for (std::string_view rest : fields_) {
      while (!(rest = trim(rest, " \t,;|\"")).empty()) {
        const std::size_t end = std::min(rest.find_first_of(" \t,;|"), rest.size());
        const bool number = parse_number(rest.substr(0, end), '.').has_value();
        leads = leads || (number && words == 0);
        numbers += number ? 1 : 0;
        ++words;
        rest.remove_prefix(end);
      }
    }
    const auto fields =
        static_cast<std::size_t>(std::count_if(fields_.begin(), fields_.end(), [&](std::string_view field) {
          return parse_number(field, dialect_.decimal).has_value();
        }));
    return (leads && 2 * numbers > words) || (fields_.size() == columns_ && 2 * fields >= columns_);
  }

  template <class... Pieces>
  void fail(const Pieces&... pieces) {
    if (fault.empty()) fault = concat(", line ", line_, ": ", pieces...);
  }

  void take_row() {
    const bool first = cells.empty();
    if (fields_.size() != columns_) {
      fail("expected ", columns_, " numbers (the abscissa and ", columns_ - 1, " more), and found ",
           fields_.size(), " fields; if the line is not data, start it with #");
    }
    for (std::size_t c = 0; c < fields_.size(); ++c) {
      const std::string_view field = fields_[c];
      const auto value = parse_number(field, dialect_.decimal);
      if (!value) {
        fail("column ", c + 1, " is \"", field.substr(0, 40), "\", which is not a number",
             first ? "; if the line is not data, start it with #" : "");
        continue;
      }
      ++numbers_;
      if (!std::isfinite(static_cast<Real>(*value)))
        fail("column ", c + 1, " is ", field.substr(0, 40), "; entries must be finite");
      if (may_be_thousands(field) && doubt_.empty()) {
        doubt_ = concat(", line ", line_, ": the comma in ", field,
                        " is ambiguous, as it could mark decimals or thousands; write decimal points");
      }
      sure_of_comma_ =
          sure_of_comma_ || (field.find(',') != std::string_view::npos && !may_be_thousands(field));
      cells.push_back(static_cast<Real>(*value));
    }
    if (fault.empty() && !first) check_order();
  }

  void check_order() {
    const Real x = cells[cells.size() - columns_];
    const Real before = cells[cells.size() - 2 * columns_];
    if (x == before) fail("the abscissa ", x, " is repeated; each row needs its own");
    if ((x > before) != (cells[columns_] > cells[0]))
      fail("the abscissa ", x, " follows ", before, "; sort the rows");
  }

  std::size_t columns_;
  Dialect dialect_;
  std::vector<std::string_view> fields_;
  std::size_t line_ = 0;
  std::size_t numbers_ = 0;
  std::string doubt_;
  bool sure_of_comma_ = false;
};

}  // namespace odefuse::detail
