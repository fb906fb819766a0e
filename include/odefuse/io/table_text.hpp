// Parses the text of a table. It is read in every dialect (delimiter and decimal mark) that could apply, and
// the reading that came furthest gives the rows or names the fault.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "odefuse/io/column_choice.hpp"
#include "odefuse/io/table_fields.hpp"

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
        best->fault =
            ": two delimiters fit, and give different columns; choose one with Columns{...}.delimiter(mark)";
        break;
      }
      if (!best || other.numbers_ > best->numbers_ || (tie && !best->fault.empty())) best = std::move(other);
    }
    if (has_hole) best->fault = ": it has a run of zero bytes, so it is damaged or is not text";
    return std::move(*best);
  }

 private:
  static constexpr std::size_t least_hole = 4;
  static constexpr const char* skip_cure =
      "; if the line is not data, start it with #, or give Columns{...}.skip_lines(";

  TableText(std::string_view text, std::size_t columns, const ColumnChoice& choice, Dialect dialect)
      : columns_(columns),
        choice_(&choice),
        dialect_(dialect),
        chosen_(choice.size() > 0),
        picked_(choice.numbers) {
    for (std::size_t c = 0; !chosen_ && c < columns; ++c) picked_.push_back(c);
    for (rest_ = text; !rest_.empty() && fault.empty();) {
      ++line_;
      take_line(next_line(rest_));
    }
    if (fault.empty() && cells.empty())
      fault =
          concat(": no line has ", columns, " numbers", chosen_ ? " in the columns that were chosen" : "");
    if (fault.empty() && !sure_of_comma_ && choice.decimal_mark == 0) fault = doubt_;
  }

  std::optional<double> number(std::string_view field) const {
    return choice_->decimal_mark == '.' ? parse_grouped_number(field) : parse_number(field, dialect_.decimal);
  }

  template <class... Pieces>
  void fail(const Pieces&... pieces) {
    if (fault.empty()) fault = concat(", line ", line_, ": ", pieces...);
  }

  void take_line(std::string_view line) {
    split_fields(line, dialect_.delimiter, chosen_, fields_);
    width_ = fields_.size();
    drop_empty_ends(fields_, !chosen_ ? columns_ : dialect_.delimiter == '|' ? 0 : width_);
    if (!fields_.empty() && fields_[0].starts_with('#') && !is_sheet_error(fields_[0])) fields_.clear();
    if (cells.empty() && !starts_rows(line)) return;
    if (!fields_.empty()) take_row();
  }

  /// Lines before the first row are a title, a header or the table's size.
  bool starts_rows(std::string_view line) {
    const bool skipped = fields_.empty() || line_ <= choice_->skipped_lines.value_or(0);
    if (!choice_->names.empty() && (skipped || picked_.empty() || !looks_like_data()) && take_header(line))
      return false;
    if (skipped || take_size_line()) return false;
    if (!looks_like_data()) {
      if (!trim(line, " \t|-:=+").empty() && labels_.size() <= fields_.size()) labels_ = fields_;
      return false;
    }
    if (!choice_->names.empty()) pick_by_name();
    first_row_ = fields_;
    first_width_ = width_;
    return fault.empty();
  }

  bool take_header(std::string_view line) {
    const std::size_t before = headers_.size();
    std::vector<Fields> readings = header_readings(line, dialect_.delimiter);
    for (auto labels = readings.rbegin(); labels != readings.rend(); ++labels) {
      const auto found = std::ranges::count_if(
          choice_->names, [&](const std::string& name) { return !columns_named(*labels, name).empty(); });
      if (found == std::ssize(choice_->names)) headers_.push_back(*labels);
      if (found > 0 && found >= most_found_) {
        most_found_ = found;
        nearest_header_ = *labels;
      }
    }
    if (headers_.size() == before) return false;
    picked_.clear();
    for (const std::string& name : choice_->names) picked_.push_back(columns_named(headers_.back(), name)[0]);
    return true;
  }

  /// From the last header that has a name for each field of the first row.
  void pick_by_name() {
    const auto header = std::find_if(headers_.rbegin(), headers_.rend(), [&](const Fields& labels) {
      return labels.size() >= fields_.size() && labels.size() <= width_;
    });
    numbers_ += static_cast<std::size_t>(most_found_ > 0 ? 1 : 0);
    if (header == headers_.rend() && !headers_.empty()) {
      return fail("it has ", fields_.size(), " fields, and the header has ", headers_.back().size(),
                  " names; choose the Columns by number", skip_cure, line_, ")");
    }
    const Fields& labels = header != headers_.rend() ? *header : most_found_ > 0 ? nearest_header_ : labels_;
    picked_.clear();
    for (const std::string& name : choice_->names) {
      const std::vector<std::size_t> found = columns_named(labels, name);
      if (found.size() > 1)
        return fail("the header above has two columns \"", name,
                    "\"; add the unit, or choose the Columns by number");
      if (found.empty()) {
        std::string listed;
        for (const std::string_view label : labels)
          listed += concat(listed.empty() ? "; it has \"" : ", \"", label.substr(0, 40), "\"");
        return fail("no header above has a column \"", name, "\"", listed, skip_cure, line_, ")");
      }
      picked_.push_back(found[0]);
    }
  }

  /// One whole number is the count of the rows. Two are the shape, if they give it exactly.
  bool take_size_line() {
    const auto whole = [](std::string_view field) {
      return !field.empty() && field.find_first_not_of("0123456789") == std::string_view::npos;
    };
    if (choice_->skipped_lines || fields_.size() > 2 || !std::ranges::all_of(fields_, whole)) return false;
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
    if (picked_.empty() || (!chosen_ && fields_.size() != columns_)) return false;
    const auto field = [&](std::size_t c) { return c < fields_.size() ? fields_[c] : "text"; };
    const auto count = [&](auto test) {
      return static_cast<std::size_t>(
          std::ranges::count_if(picked_, [&](std::size_t c) { return test(field(c)); }));
    };
    const std::size_t numbers = count([&](std::string_view text) { return number(text).has_value(); });
    const std::size_t marked =
        count([&](std::string_view text) { return is_marked_number(text, dialect_.decimal); });
    return 2 * numbers >= columns_ || (marked > 0 && marked + count(is_missing_value) == columns_) ||
           (dialect_.delimiter != ' ' && number(field(picked_[0])));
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
    if (fault.empty() && is_ragged())
      fail("it has ", fields_.size(), " fields, and the first row has ", first_row_.size());
    if (fault.empty()) check_order();
  }

  void take_cell(std::size_t k, std::string_view field, const std::string& cure) {
    const auto value = number(field);
    if (!value) return fail(column_name(k), " is \"", field.substr(0, 40), "\", which is not a number", cure);
    ++numbers_;
    cells.push_back(static_cast<Real>(*value));
    if (!std::isfinite(cells.back()))
      fail(column_name(k), " is ", field.substr(0, 40), "; entries must be finite");
    if (cells.back() == 0 && *value != 0)
      fail(column_name(k), " is ", field.substr(0, 40),
           ", which is 0 in float; use double, rescale it, or write 0");
    if (dialect_.decimal == ',' && may_be_thousands(field) && doubt_.empty()) {
      doubt_ = concat(
          ", line ", line_, ": the comma in ", field,
          " is ambiguous, as it could mark decimals or thousands; give Columns{...}.decimal_mark(mark)");
    }
    sure_of_comma_ =
        sure_of_comma_ || (field.find(',') != std::string_view::npos && !may_be_thousands(field));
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
      if (x != cells[0] && padding_.empty()) padding_ = concat(", line ", line_, ": ", repeated);
    } else if (before != cells[0] && (x > before) != (before > cells[0])) {
      fail("the abscissa ", x, " follows ", before, "; sort the rows");
    } else {
      fault = padding_;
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
  std::vector<Fields> headers_;  ///< readings that have every name
  Fields labels_;
  Fields nearest_header_;
  std::ptrdiff_t most_found_ = 0;
  std::size_t numbers_ = 0;
  std::string doubt_;
  std::string padding_;  ///< the fault, should other rows follow
  bool sure_of_comma_ = false;
};

}  // namespace odefuse::detail
