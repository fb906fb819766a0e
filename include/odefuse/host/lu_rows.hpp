// Makes the rows of a team's sparse LU, by list scheduling; see linalg/team_lu.hpp.
#pragma once

#include <algorithm>
#include <queue>
#include <tuple>
#include <utility>
#include <vector>

#include "odefuse/host/row_lists.hpp"
#include "odefuse/linalg/team_lu.hpp"

namespace odefuse::detail {

/// Each row takes one term from each of the sums that have the longest chains after them, as soon as the
/// term's operands are known. So a long sum is nearly done when its last operand comes.
class LuScheduler {
 public:
  /// x[target] = (x[target] - sum a[entry] x[known]) a[pivot], for the pairs (entry, known) of `terms`.
  struct Sum {
    int target;
    int pivot = ListedShape::no_pivot;
    std::vector<std::pair<int, int>> terms = {};
  };

  /// Where it `factorises`, a is x itself.
  LuScheduler(int targets, bool factorises) : factorises_(factorises), task_of_(targets, none) {}

  /// Every operand has had its own sum.
  ODEFUSE_DETAIL_COLD void add(Sum sum) {
    const auto count = static_cast<int>(sum.terms.size());
    if (count == 0 && sum.pivot == ListedShape::no_pivot) return;
    const auto number = static_cast<int>(tasks_.size());
    Task task{std::move(sum), std::vector<char>(count + 1), count};
    const auto wait_for = [&](int operand, int term) {
      if (task_of_[operand] == none) return;
      tasks_[task_of_[operand]].readers.emplace_back(number, term);
      ++task.unknown[term];
    };
    for (int term = 0; term < count; ++term) {
      if (factorises_) wait_for(task.sum.terms[term].first, term);
      wait_for(task.sum.terms[term].second, term);
      if (task.unknown[term] == 0) task.ready.push_back(term);
    }
    if (factorises_ && task.sum.pivot != ListedShape::no_pivot) wait_for(task.sum.pivot, count);
    task_of_[task.sum.target] = number;
    tasks_.push_back(std::move(task));
  }

  ODEFUSE_DETAIL_COLD void append_to(RowLists<LuStep>& lists, int team_size) {
    for (int n = static_cast<int>(tasks_.size()) - 1; n >= 0; --n) {
      for (const auto& reader : tasks_[n].readers)
        tasks_[n].height = std::max(tasks_[n].height, tasks_[reader.first].height + 1);
      offer(n);
    }
    while (!queue_.empty()) {
      std::vector<int> taken;
      for (; !queue_.empty() && std::ssize(taken) < team_size; queue_.pop())
        taken.push_back(-queue_.top().second);
      std::vector<LuStep> row;
      row.reserve(taken.size());
      for (const int n : taken) row.push_back(next_step(tasks_[n]));
      lists.add(std::move(row), LuStep::rows_together);
      for (const int n : taken) release(n);
    }
  }

 private:
  static constexpr int none = -1;

  struct Task {
    Sum sum;
    std::vector<char> unknown;  ///< operands of each term, and last whether the pivot is
    int left;                   ///< terms
    std::vector<int> ready = {};
    std::vector<std::pair<int, int>> readers = {};  ///< a task and its term
    int height = 0;
    bool queued = false;
    bool done = false;

    bool may_finish() const { return left == 0 && unknown.back() == 0; }
  };

  void offer(int n) {
    Task& task = tasks_[n];
    if (task.queued || (task.ready.empty() && !task.may_finish())) return;
    task.queued = true;
    queue_.emplace(task.height + task.left, -n);
  }

  static LuStep next_step(Task& task) {
    LuStep step{task.sum.target};
    if (!task.ready.empty()) {
      std::tie(step.entry, step.known) = task.sum.terms[task.ready.back()];
      task.ready.pop_back();
      --task.left;
    }
    task.done = task.may_finish();
    if (task.done) step.pivot = task.sum.pivot;
    return step;
  }

  /// After the row in which task `n` has had a step.
  void release(int n) {
    if (!tasks_[n].done) {
      tasks_[n].queued = false;
      return offer(n);
    }
    for (const auto& [number, term] : tasks_[n].readers) {
      Task& reader = tasks_[number];
      if (--reader.unknown[term] == 0 && term < std::ssize(reader.sum.terms)) reader.ready.push_back(term);
      offer(number);
    }
  }

  bool factorises_;
  std::vector<int> task_of_;
  std::vector<Task> tasks_;
  std::priority_queue<std::pair<int, int>> queue_;  ///< the urgency of a task, and minus its number
};

}  // namespace odefuse::detail
