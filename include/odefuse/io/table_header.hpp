// Finds named columns in the lines above the rows of a table file.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "odefuse/host/errors.hpp"
#include "odefuse/io/table_fields.hpp"

namespace odefuse::detail {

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

/// Whether one space between `name` and `rest` is inside a name: before a unit in brackets, or after "log".
/// An abundance such as [Fe/H] is no unit.
inline bool name_goes_on(std::string_view name, std::string_view rest) {
  constexpr std::string_view functions[] = {"log", "Log", "log10", "lg", "ln"};
  const std::string_view word = rest.substr(0, rest.find_first_of(" \t"));
  const bool abundance = word.ends_with("/H]") || word.ends_with("/Fe]");
  return std::ranges::count(functions, name) > 0 ||
         ((word.starts_with('[') || word.starts_with('(')) && !abundance);
}

/// Splits at each run of at least `least` spaces, or with a tab.
inline Fields spaced_names(std::string_view line, std::size_t least) {
  Fields names;
  int depth = 0;
  for (std::size_t i = 0, start = 0; i <= line.size(); ++i) {
    const char c = i < line.size() ? line[i] : '\n';
    depth += c == '[' || c == '(' ? 1 : c == ']' || c == ')' ? -1 : 0;
    const std::size_t next = std::min(line.find_first_not_of(" \t", i), line.size());
    const std::string_view gap = line.substr(i, next - i);
    if (c != '\n' && (depth > 0 || (gap.size() < least && gap.find('\t') == std::string_view::npos) ||
                      (gap == " " && name_goes_on(line.substr(start, i - start), line.substr(next)))))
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

class HeaderSearch {
 public:
  /// 1 once a line has had one of the names, and 2 once a header has fitted the first row.
  std::size_t progress = 0;

  explicit HeaderSearch(const std::vector<std::string>& names) : names_(&names) {}

  /// Whether the line has every name. If so, `picked` becomes their columns by its likeliest reading.
  bool take(std::string_view line, std::size_t number, bool comment, char delimiter,
            std::vector<std::size_t>& picked) {
    const std::size_t before = headers_.size();
    const std::vector<Fields> readings = header_readings(line, delimiter);
    for (auto labels = readings.rbegin(); labels != readings.rend(); ++labels) {
      const auto found = std::ranges::count_if(
          *names_, [&](const std::string& name) { return !columns_named(*labels, name).empty(); });
      if (found == std::ssize(*names_))
        headers_.push_back(
            {*labels, number, comment, delimiter != ' ' ? line.ends_with(delimiter) : line.ends_with('\t')});
      if (found == 0 || found < most_found_) continue;
      most_found_ = found;
      nearest_ = *labels;
      progress = 1;
    }
    if (headers_.size() == before) return false;
    picked.clear();
    for (const std::string& name : *names_) picked.push_back(columns_named(headers_.back().labels, name)[0]);
    return true;
  }

  /// Any other line that is not data.
  void take_other(const Fields& fields) {
    if (most_found_ == 0 && nearest_.size() < fields.size()) nearest_ = fields;
  }

  bool follows_text() const { return !nearest_.empty(); }

  /// Picks from the last header that has a name for each of the first row's fields, of which there are
  /// `least` without the empty ones at its end. A comment serves if no other line does. Returns the fault, if
  /// there is one.
  std::string settle(std::size_t least, std::size_t most, std::vector<std::size_t>& picked) {
    if (headers_.empty()) return "no header above has " + lacking_name();
    const std::size_t labels = headers_.back().labels.size();
    std::erase_if(headers_,
                  [&](const Header& one) { return one.labels.size() < least || one.labels.size() > most; });
    if (headers_.empty())
      return concat("it has ", least, " fields, and the header has ", labels, " names", by_number);
    if (!std::ranges::all_of(headers_, &Header::comment))
      std::erase_if(headers_, [](const Header& one) { return one.comment; });
    progress = 2;
    const Header& header = headers_.back();
    picked.clear();
    for (const std::string& name : *names_) {
      const std::vector<std::size_t> found = columns_named(header.labels, name);
      if (found.size() > 1)
        return concat("the header above has two columns \"", name, "\"", by_number, ", or add the unit");
      for (const Header& other : headers_) {
        if (other.line != header.line && columns_named(other.labels, name) != found)
          return concat("lines ", other.line, " and ", header.line, " could both be the header", by_number);
      }
      picked.push_back(found[0]);
    }
    return "";
  }

  /// In a row under the header that was settled on.
  std::size_t most_fields() const {
    return headers_.empty() || headers_.back().ends_empty ? SIZE_MAX : headers_.back().labels.size();
  }

  /// A name that the line most like a header lacks, and what that has.
  std::string lacking_name() const {
    const auto name = std::ranges::find_if(
        *names_, [&](const std::string& one) { return columns_named(nearest_, one).empty(); });
    std::string words = concat("a column \"", name != names_->end() ? *name : names_->front(), "\"");
    for (std::size_t c = 0; c < nearest_.size(); ++c)
      words += concat(c == 0 ? "; it has \"" : ", \"", nearest_[c].substr(0, 40), "\"");
    return words;
  }

 private:
  static constexpr const char* by_number = "; choose the Columns by number";

  /// A reading that has every name.
  struct Header {
    Fields labels;
    std::size_t line;
    bool comment;
    bool ends_empty;  ///< so that columns without a name may follow
  };

  const std::vector<std::string>* names_;
  std::vector<Header> headers_;
  Fields nearest_;
  std::ptrdiff_t most_found_ = 0;
};

}  // namespace odefuse::detail
