// Writes the lists that a team walks; see core/team_lists.hpp.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "odefuse/core/team_lists.hpp"

namespace odefuse::detail {

/// `Item{}` is idle.
template <class Item>
class RowLists {
 public:
  std::vector<GroupHead> heads;
  std::vector<Item> items;

  explicit RowLists(int team_size) : team_size_(team_size) {}

  /// The row joins the latest group if that is of its kind, and has fewer than `most_rows`.
  void add(std::vector<Item> row, int most_rows, int kind = 0, int detail = 0) {
    if (std::ssize(group_) == most_rows_ || kind != open_.kind || detail != open_.detail) close_group();
    most_rows_ = most_rows;
    open_.kind = static_cast<std::int16_t>(kind);
    open_.detail = detail;
    open_.width = std::max(open_.width, std::min(static_cast<int>(row.size()) + 1, team_size_));
    group_.push_back(std::move(row));
  }

  /// Ends a sequence of groups.
  void end() {
    close_group();
    heads.emplace_back();
    items.resize(std::max(items.size(), read_end_));
  }

 private:
  void close_group() {
    if (group_.empty()) return;
    open_.first = static_cast<int>(items.size());
    open_.rows = static_cast<std::int16_t>(group_.size());
    read_end_ = std::max(read_end_, items.size() + static_cast<std::size_t>(most_rows_) * open_.width);
    for (std::vector<Item>& row : std::exchange(group_, {})) {
      row.resize(open_.width);
      items.insert(items.end(), row.begin(), row.end());
    }
    heads.push_back(std::exchange(open_, {}));
  }

  int team_size_;
  int most_rows_ = 0;
  GroupHead open_;
  std::vector<std::vector<Item>> group_;
  std::size_t read_end_ = 0;  ///< `take_rows` loads the most rows that a group may have
};

}  // namespace odefuse::detail
