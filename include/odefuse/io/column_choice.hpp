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

/// The columns to read, with the abscissa first: by their names in the header, or by their numbers from 0.
/// The others may hold text. `Columns{}` is all of them.
class Columns {
 public:
  Columns() = default;
  explicit Columns(std::vector<std::string> names) { choice_.names = std::move(names); }
  explicit Columns(const std::vector<std::int64_t>& numbers) {
    for (const std::int64_t number : numbers) choice_.numbers.push_back(checked("a column's number", number));
  }

  template <std::convertible_to<std::string_view>... Names>
    requires(sizeof...(Names) > 0)
  Columns(const Names&... names) : Columns(std::vector{std::string(std::string_view(names))...}) {}

  template <std::integral... Numbers>
    requires(sizeof...(Numbers) > 0)
  Columns(Numbers... numbers) : Columns(std::vector{static_cast<std::int64_t>(numbers)...}) {}

  /// The first `count` lines are not rows, and no later line is a count of the rows.
  [[nodiscard]] Columns skip_lines(std::int64_t count) const {
    Columns changed = *this;
    changed.choice_.skipped_lines = checked("skip_lines", count);
    return changed;
  }

  /// A space stands for any run of spaces and tabs.
  [[nodiscard]] Columns delimiter(char mark) const {
    Columns changed = *this;
    changed.choice_.delimiter =
        checked("the delimiter", mark, ",;\t |", "a comma, semicolon, tab, space or bar");
    return changed;
  }

  /// With a point, commas inside a field separate thousands.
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

struct detail::ColumnsAccess {
  static const ColumnChoice& choice(const Columns& columns) { return columns.choice_; }
};

}  // namespace odefuse
