// Which columns of a file make a table, and what settles a file that can be read in two ways.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "odefuse/host/errors.hpp"

namespace odefuse {
namespace detail {

/// With neither names nor numbers, every column is read.
struct ColumnChoice {
  std::vector<std::string> names;
  std::vector<std::size_t> numbers;
  std::optional<std::size_t> skipped_lines;
  char delimiter = 0;
  char decimal_mark = 0;

  std::size_t size() const { return names.size() + numbers.size(); }
};

struct ColumnsAccess;

}  // namespace detail

/// The columns that `read_table` takes from a file, with the abscissa first, and what settles a file that can
/// be read in two ways. The other columns may hold text. A negative number or a mark that is not listed
/// throws `std::invalid_argument`.
class Columns {
 public:
  /// All columns.
  Columns() = default;
  /// By their names in the header.
  explicit Columns(std::vector<std::string> names) { choice_.names = std::move(names); }
  /// By their numbers from 0.
  explicit Columns(const std::vector<std::int64_t>& numbers) {
    for (const std::int64_t number : numbers) choice_.numbers.push_back(checked("a column's number", number));
  }

  /// By names, as in `Columns{"z", "H"}`.
  template <std::convertible_to<std::string_view>... Names>
    requires(sizeof...(Names) > 0)
  Columns(const Names&... names) : Columns(std::vector{std::string(std::string_view(names))...}) {}

  /// By numbers, as in `Columns{0, 3}`.
  template <std::integral... Numbers>
    requires(sizeof...(Numbers) > 0)
  Columns(Numbers... numbers) : Columns(std::vector{static_cast<std::int64_t>(numbers)...}) {}

  /// A copy for which the first `count` lines are not rows, and no later line is a count of the rows.
  [[nodiscard]] Columns skip_lines(std::int64_t count) const {
    Columns changed = *this;
    changed.choice_.skipped_lines = checked("skip_lines", count);
    return changed;
  }

  /// A copy with this delimiter: a comma, semicolon, tab, bar or space. A space stands for any run of spaces
  /// and tabs.
  [[nodiscard]] Columns delimiter(char mark) const {
    Columns changed = *this;
    changed.choice_.delimiter =
        checked("the delimiter", mark, ",;\t |", "a comma, semicolon, tab, space or bar");
    return changed;
  }

  /// A copy with this decimal mark: a point or a comma. With a point, commas inside a field separate
  /// thousands.
  [[nodiscard]] Columns decimal_mark(char mark) const {
    Columns changed = *this;
    changed.choice_.decimal_mark = checked("the decimal mark", mark, ".,", "a point or a comma");
    return changed;
  }

 private:
  friend struct detail::ColumnsAccess;

  static std::size_t checked(const char* subject, std::int64_t number) {
    if (number < 0) detail::throw_invalid_argument(subject, " is ", number, "; it must not be negative");
    return static_cast<std::size_t>(number);
  }

  static char checked(const char* subject, char mark, std::string_view allowed, const char* words) {
    if (allowed.find(mark) == std::string_view::npos)
      detail::throw_invalid_argument(subject, " is '", std::string(1, mark), "'; it must be ", words);
    return mark;
  }

  detail::ColumnChoice choice_;
};

namespace detail {

struct ColumnsAccess {
  static const ColumnChoice& choice(const Columns& columns) { return columns.choice_; }
};

}  // namespace detail

}  // namespace odefuse
