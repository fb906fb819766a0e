// Parses the text of a table. It is read in every dialect (delimiter and decimal mark) that could apply, and
// the reading that came furthest gives the rows or names the fault.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "odefuse/io/column_choice.hpp"
#include "odefuse/io/table_header.hpp"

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

  /// The best reading of `bytes` as rows of `columns` numbers. Its other members are of no further use.
  static TableText read(std::string bytes, std::size_t columns, ColumnChoice choice) {
    const bool has_hole = bytes.find(std::string(least_hole, '\0')) != std::string::npos;
    // Numbers are ASCII in UTF-8, in 8-bit encodings and, but for its zero bytes, in UTF-16.
    std::erase(bytes, '\0');
    const std::string text = plain_signs(std::move(bytes));
    for (std::string& name : choice.names) name = plain_signs(name);
    std::optional<TableText> best;
    constexpr Dialect dialects[] = {{',', '.'}, {';', '.'},  {'\t', '.'}, {' ', '.'}, {'|', '.'},
                                    {';', ','}, {'\t', ','}, {' ', ','},  {'|', ','}, {',', ','}};
    for (const Dialect dialect : dialects) {
      if ((choice.delimiter != 0 && choice.delimiter != dialect.delimiter) ||
          (choice.decimal_mark != 0 && choice.decimal_mark != dialect.decimal))
        continue;
      TableText other(text, columns, choice, dialect);
      // A dialect that takes the first rows for a title can succeed too, so the one that read most decides.
      const bool tie = best && other.numbers_ == best->numbers_ && other.fault.empty();
      if (tie && best->fault.empty() && best->cells != other.cells && choice.size() > 0) {
        best->fault = two_delimiters;
        break;
      }
      if (!best || other.numbers_ > best->numbers_ || (tie && !best->fault.empty())) best = std::move(other);
    }
    if (best->fault.empty() && best->tabs_differ_ && best->tabs_are_even_ && choice.delimiter == 0)
      best->fault = two_delimiters;
    if (has_hole) best->fault = ": it has a run of zero bytes, so it is damaged or is not text";
    return std::move(*best);
  }

 private:
  /// An entry that is not 0, but underflows to 0 in `Real`.
  struct LostEntry {
    double size = 0;
    std::size_t line = 0;
    std::string_view field;
  };

  static constexpr std::size_t least_hole = 3;
  static constexpr const char* two_delimiters =
      ": two delimiters fit, and give different columns; choose one with Columns{...}.delimiter(mark)";
  static constexpr const char* skip_cure =
      "; if the line is not data, start it with #, or give Columns{...}.skip_lines(";

  TableText(std::string_view text, std::size_t columns, const ColumnChoice& choice, Dialect dialect)
      : columns_(columns),
        choice_(&choice),
        dialect_(dialect),
        chosen_(choice.size() > 0),
        picked_(choice.numbers),
        header_(choice.names),
        lost_(columns) {
    for (std::size_t c = 0; !chosen_ && c < columns; ++c) picked_.push_back(c);
    for (rest_ = text; !rest_.empty() && fault.empty();) {
      ++line_;
      take_line(next_line(rest_));
    }
    if (fault.empty() && cells.empty() && !choice.names.empty() && picked_.empty()) {
      fault = ": no header has " + header_.lacking_name();
    } else if (fault.empty() && cells.empty()) {
      fault =
          concat(": no line has ", columns, " numbers", chosen_ ? " in the columns that were chosen" : "");
    }
    if (fault.empty()) check_titles();
    if (fault.empty()) check_underflow();
    if (fault.empty() && !sure_of_comma_ && choice.decimal_mark == 0) fault = comma_ambiguity_;
  }

  std::optional<double> number(std::string_view field) const {
    return choice_->decimal_mark == '.' ? parse_grouped_number(field) : parse_number(field, dialect_.decimal);
  }

  template <class... Pieces>
  void fail(const Pieces&... pieces) {
    if (fault.empty()) fault = concat(", line ", line_, ": ", pieces...);
  }

  void take_line(std::string_view line) {
    const bool hashed = split_hashed_row(line);
    if (!hashed) split_fields(line, dialect_.delimiter, chosen_, fields_);
    width_ = fields_.size();
    drop_empty_ends(fields_, !chosen_ ? columns_ : dialect_.delimiter == '|' ? 0 : width_);
    if (!chosen_ && !hashed && !fields_.empty() && fields_[0].starts_with('#') && !is_sheet_error(fields_[0]))
      fields_.clear();
    if ((!cells.empty() || starts_rows(line)) && !fields_.empty()) {
      take_row();
      if (fault.empty() && dialect_.delimiter == ' ' && !choice_->numbers.empty()) compare_with_tabs(line);
    }
    if (!fault.empty() && std::ranges::count(line, '"') % 2 != 0)
      fault += " (a quote is still open at the end of the line)";
  }

  /// A line such as "####,25" is no comment if it is as wide as a row, and has a number. Above the rows, ##
  /// always starts one.
  bool split_hashed_row(std::string_view line) {
    const std::size_t end = line.find_first_of(",;\t|");
    const std::string_view first = trim(line.substr(0, end), " \"");
    if (end == std::string_view::npos || !is_hashed_cell(first) || (first == "##" && cells.empty()))
      return false;
    split_fields(line.substr(end + 1), dialect_.delimiter, true, fields_);
    fields_.insert(fields_.begin(), first);
    const bool as_wide =
        !cells.empty() ? fields_.size() == first_width_ : chosen_ || fields_.size() == columns_;
    return as_wide && std::ranges::any_of(fields_, is_number_with_any_mark);
  }

  /// Whether the line ends in an empty field, though a tab there may be just spacing.
  bool ends_empty(std::string_view line) const {
    return line.ends_with('\t') || (width_ > fields_.size() && dialect_.delimiter != '|');
  }

  /// Where every row has as many tabs, they may delimit empty fields, or fields with spaces.
  void compare_with_tabs(std::string_view line) {
    Fields tabbed;
    split_fields(line, '\t', true, tabbed);
    if (cells.size() == columns_) first_tabbed_width_ = tabbed.size();
    tabs_are_even_ =
        tabs_are_even_ && tabbed.size() == first_tabbed_width_ && tabbed.size() > std::ranges::max(picked_);
    for (const std::size_t c : picked_)
      tabs_differ_ = tabs_differ_ || (tabs_are_even_ && tabbed[c] != fields_[c]);
  }

  /// Lines before the first row are a title, a header or the table's size.
  bool starts_rows(std::string_view line) {
    const bool skipped = fields_.empty() || line_ <= choice_->skipped_lines.value_or(0);
    if (!choice_->names.empty() && (skipped || picked_.empty() || !looks_like_data()) &&
        header_.take(line, line_, fields_.empty(), dialect_.delimiter, picked_))
      return false;
    if (skipped || take_size_line(line)) return false;
    if (!looks_like_data()) {
      header_.take_other(fields_);
      note_title();
      return false;
    }
    if (!choice_->names.empty()) {
      // R numbers the rows in quotes, under no name, so there an empty last field is no stray delimiter.
      const bool row_names =
          line.starts_with("\"1\"") && std::ranges::count(line, '"') < 2 * std::ssize(fields_);
      const std::size_t least = fields_.size() + (row_names && ends_empty(line) ? 1 : 0);
      const std::string why = header_.settle(least, width_, picked_);
      if (ends_empty(line)) most_fields_ = header_.most_fields();
      numbers_ += header_.progress;
      if (!why.empty()) fail(why, skip_cure, line_, ")");
    }
    first_row_ = fields_;
    first_width_ = width_;
    return fault.empty();
  }

  /// Keeps the lines just above the rows that start as a row does.
  void note_title() {
    const Fields start = leading_cells(fields_);
    if (picked_.empty() || start.size() <= std::ranges::max(picked_)) return row_like_titles_.clear();
    // Version 0.1.0 took numbers with words after them for a title, and its files must still open.
    if (!chosen_ && fields_.size() >= start.size()) return row_like_titles_.clear();
    std::optional<double> x = parse_number(start[picked_[0]], '.');
    if (!x) x = parse_number(start[picked_[0]], ',');
    // Stars around a number are decoration.
    if (x || (fields_.size() < start.size() && start[1].find('.') != std::string_view::npos))
      row_like_titles_.emplace_back(line_, x.value_or(NAN));
  }

  /// Such a line may be a row if its abscissa continues the grid.
  void check_titles() {
    constexpr double widest_gap = 11;  // in first intervals; a falling grid of decades has 10
    if (cells.size() == columns_) return;
    for (const auto& [line, x] : row_like_titles_) {
      const double gap = double{cells[0] - static_cast<Real>(x)} / (cells[columns_] - cells[0]);
      if (gap <= 0 || (std::isfinite(gap) && gap > widest_gap)) continue;
      line_ = line;
      fail(
          "it could be a title, or a row with a note or with numbers that touch; start a note with #, and "
          "separate the numbers",
          skip_cure, row_like_titles_.back().first, ")");
      ++numbers_;  // more than a dialect that sees only a title
    }
  }

  /// One whole number is the count of the rows. Two are the shape, if they give it exactly.
  bool take_size_line(std::string_view line) {
    const auto whole = [](std::string_view field) {
      return !field.empty() && field.find_first_not_of("0123456789") == std::string_view::npos;
    };
    if (choice_->skipped_lines || fields_.size() > 2 || !std::ranges::all_of(fields_, whole)) return false;
    if (width_ > fields_.size() && header_.follows_text()) return false;  // a row with empty fields
    std::size_t rows = 0;
    std::size_t width = 0;
    Fields later;
    for (std::string_view text = rest_; !text.empty();) {
      split_fields(next_line(text), dialect_.delimiter, chosen_, later);
      drop_empty_ends(later, 0);
      if (later.size() < 2 ||
          std::ranges::none_of(later, [&](auto field) { return number(field).has_value(); }))
        continue;
      ++rows;
      width = later.size();
    }
    if (ends_empty(line) && fields_.size() < width) return false;
    const bool counts = number(fields_[0]) == static_cast<double>(rows);
    if (fields_.size() == 2 && (!counts || number(fields_[1]) != static_cast<double>(width))) return false;
    if (!counts) {
      fail("it counts ", fields_[0].substr(0, 40), " rows, and ", rows, " follow", skip_cure, line_, ")");
    } else if (fields_.size() == width) {
      fail("it could be a row, or the size of the table, which is ", rows,
           " by 2; give Columns{...}.skip_lines(", line_, ") to skip it, or skip_lines(", line_ - 1,
           ") to read it");
    }
    if (!fault.empty()) numbers_ += rows * columns_;
    return true;
  }

  /// A damaged first row must not pass for a header.
  bool looks_like_data() const {
    if (is_mostly_numbers(fields_)) return true;
    if (!chosen_ && fields_.size() == columns_ && is_hashed_cell(fields_[0])) return true;
    if (fields_.size() > 1 && (number(fields_[0]) || is_number_with_any_mark(fields_[0])) &&
        std::all_of(fields_.begin() + 1, fields_.end(), is_missing_value))
      return true;
    if (picked_.empty() || (!chosen_ && fields_.size() != columns_)) return false;
    // A number between two like marks, as in "*** 2024 ***", is a title.
    if (!chosen_ && columns_ == 3 && fields_[0] == fields_[2] && !fields_[0].empty() &&
        trim(fields_[0], "*-.").empty())
      return false;
    const auto field = [&](std::size_t c) { return c < fields_.size() ? fields_[c] : "text"; };
    const auto count = [&](auto test) {
      return static_cast<std::size_t>(
          std::ranges::count_if(picked_, [&](std::size_t c) { return test(field(c)); }));
    };
    const std::size_t numbers = count([&](std::string_view text) { return number(text).has_value(); });
    const std::size_t marked =
        count([&](std::string_view text) { return is_marked_number(text, dialect_.decimal); });
    // Dashes and empty fields could be units.
    const std::size_t absent =
        count([](std::string_view text) { return is_missing_value(text) && !trim(text, "-").empty(); });
    return 2 * numbers >= columns_ || (chosen_ && absent == columns_) ||
           (marked > 0 && marked + count(is_missing_value) == columns_) ||
           (dialect_.delimiter != ' ' && number(field(picked_[0])) &&
            (chosen_ || !has_names_after_first(fields_)));
  }

  /// Whether a field may have been lost or split, which would shift those after it. Text may differ in its
  /// words.
  bool is_ragged() const {
    if (width_ == first_width_ && dialect_.delimiter != ' ') return false;
    if (fields_.size() == first_row_.size()) return false;
    const auto is_number = [&](std::string_view field) { return number(field).has_value(); };
    const std::size_t used = *std::ranges::max_element(picked_) + 1;
    return std::ranges::count_if(fields_, is_number) != std::ranges::count_if(first_row_, is_number) ||
           !std::equal(fields_.begin(), fields_.begin() + used, first_row_.begin(),
                       [&](std::string_view a, std::string_view b) { return is_number(a) == is_number(b); });
  }

  std::string column_name(std::size_t k) const {
    return !chosen_                 ? concat("column ", k + 1)
           : choice_->names.empty() ? concat("column ", picked_[k], " (from 0)")
                                    : concat("column \"", choice_->names[k], "\"");
  }

  void take_row() {
    const std::string cure = cells.empty() ? concat(skip_cure, line_, ")") : "";
    if (!chosen_ && fields_.size() != columns_) {
      fail("expected ", columns_, " numbers (the abscissa and ", columns_ - 1, " more), and found ",
           fields_.size(), " fields",
           fields_.size() > columns_ ? "; choose among them with odefuse::Columns" : "",
           cure.empty() ? "; if the line is not data, start it with #" : cure);
      numbers_ +=
          std::ranges::count_if(fields_, [&](std::string_view field) { return number(field).has_value(); });
      return;
    }
    for (std::size_t k = 0; k < columns_; ++k) {
      if (picked_[k] < fields_.size()) {
        take_cell(k, fields_[picked_[k]], cure);
      } else {
        fail("it has ", fields_.size(), " fields, and so no ", column_name(k), cure);
      }
    }
    if (fields_.size() > most_fields_)
      fail("it has ", fields_.size(), " fields, and the header has ", most_fields_,
           " names; choose the Columns by number");
    if (fault.empty() && is_ragged())
      fail("it has ", fields_.size(), " fields, and the first row has ", first_row_.size());
    for (std::size_t c = 0; chosen_ && c < std::min(fields_.size(), first_row_.size()); ++c) {
      if (is_label_of_sum(fields_[c]) && fields_[c] != first_row_[c])
        fail("its label \"", fields_[c], "\" makes it a sum of the rows; remove it, or start it with #");
    }
    if (fault.empty()) check_order();
  }

  void take_cell(std::size_t k, std::string_view field, const std::string& cure) {
    const auto value = number(field);
    if (!value) return fail(column_name(k), " is \"", field.substr(0, 40), "\", which is not a number", cure);
    ++numbers_;
    cells.push_back(static_cast<Real>(*value));
    if (!std::isfinite(cells.back()))
      fail(column_name(k), " is ", field.substr(0, 40), "; entries must be finite");
    if (cells.back() == 0 && std::abs(*value) > lost_[k].size) lost_[k] = {std::abs(*value), line_, field};
    if (dialect_.decimal == ',' && may_be_thousands(field) && comma_ambiguity_.empty()) {
      comma_ambiguity_ = concat(
          ", line ", line_, ": the comma in ", field,
          " is ambiguous, as it could mark decimals or thousands; give Columns{...}.decimal_mark(mark)");
    }
    sure_of_comma_ =
        sure_of_comma_ || (field.find(',') != std::string_view::npos && !may_be_thousands(field));
  }

  /// Refuses an underflow that rescaling the column would avoid, but not one in the tail of a Gaussian.
  void check_underflow() {
    for (std::size_t k = 0; k < columns_; ++k) {
      double largest = 0;
      for (std::size_t n = k; n < cells.size(); n += columns_)
        largest = std::max<double>(largest, std::abs(cells[n]));
      if (lost_[k].size <= largest * std::numeric_limits<Real>::min()) continue;
      line_ = lost_[k].line;
      fail(column_name(k), " is ", lost_[k].field.substr(0, 40),
           ", which is 0 in float; use double, rescale it, or write 0");
    }
  }

  /// Whole rows may be repeated at either end.
  void check_order() {
    if (cells.size() == columns_) return;
    const auto row = cells.end() - columns_;
    const Real x = *row;
    const Real before = *(row - columns_);
    const std::string repeated =
        x != before ? "" : concat("the abscissa ", x, " is repeated; each row needs its own");
    if (x == before && !std::equal(row - columns_, row, row)) return fail(repeated);
    if (x == before) {
      if (x != cells[0] && repeated_row_fault_.empty())
        repeated_row_fault_ = concat(", line ", line_, ": ", repeated);
    } else if (before != cells[0] && (x > before) != (before > cells[0])) {
      fail("the abscissa ", x, " follows ", before, "; sort the rows");
    } else {
      fault = repeated_row_fault_;
    }
  }

  std::size_t columns_;
  const ColumnChoice* choice_;
  Dialect dialect_;
  bool chosen_;
  std::vector<std::size_t> picked_;
  std::string_view rest_;
  std::size_t line_ = 0;
  Fields fields_;
  std::size_t width_ = 0;  ///< of the line, with its empty fields
  Fields first_row_;
  std::size_t first_width_ = 0;
  std::size_t most_fields_ = SIZE_MAX;  ///< if the first row could not show that the header names them all
  HeaderSearch header_;
  std::vector<LostEntry> lost_;                                  ///< the largest of each column
  std::vector<std::pair<std::size_t, double>> row_like_titles_;  ///< the line and the abscissa
  std::size_t numbers_ = 0;
  std::string comma_ambiguity_;
  std::string repeated_row_fault_;  ///< the fault, should other rows follow
  bool sure_of_comma_ = false;
  std::size_t first_tabbed_width_ = 0;
  bool tabs_are_even_ = true;
  bool tabs_differ_ = false;
};

}  // namespace odefuse::detail
