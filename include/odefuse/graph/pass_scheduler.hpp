// Puts the tasks of a team's program into passes, by list scheduling: each pass takes, of one kind, the tasks
// that have the longest chains after them.
#pragma once

#include <algorithm>
#include <map>
#include <queue>
#include <tuple>
#include <utility>
#include <vector>

#include "odefuse/system/team_passes.hpp"

namespace odefuse::detail {

struct PassTuning {
  static constexpr int longest_sum = 8;  ///< a longer one is split, so that several members work on it
  /// Tasks are reordered among as many as fill this many passes. More would need more slots.
  static constexpr int window = 128;
};

/// The `kind` and `detail` of a `GroupHead`.
using PassKind = std::pair<int, int>;

/// A sum has parts, which one member takes in successive passes of sums. It can start before the operands of
/// its later parts are known. Any other task has one part.
class PassScheduler {
 public:
  static constexpr PassKind sums{PassItem<double>::sums, 0};
  static constexpr int idle = -1;

  struct Part {
    int task = idle;
    int number = 0;
  };

  struct Pass {
    PassKind kind;
    std::vector<Part> parts;  ///< of each member, up to the last that is busy
  };

  explicit PassScheduler(int team_size) : running_(team_size) {}

  /// Tasks are numbered as they are added.
  void add(PassKind kind, int parts) { tasks_.push_back({kind, parts}); }

  /// Says that a part of the latest task reads the result of an earlier one.
  void needs(int operand, int part) {
    tasks_[operand].readers.push_back({static_cast<int>(tasks_.size()) - 1, part});
    ++tasks_.back().waiting;
  }

  ODEFUSE_DETAIL_COLD std::vector<Pass> schedule() {
    const auto count = static_cast<int>(tasks_.size());
    for (int n = count - 1; n >= 0; --n) {
      Task& task = tasks_[n];
      for (const Part& reader : task.readers)
        task.height = std::max(task.height, tasks_[reader.task].height - reader.number);
      task.height += task.parts;
    }
    std::vector<Pass> passes;
    for (int oldest = 0;;) {
      while (oldest < count && tasks_[oldest].started) ++oldest;
      while (admitted_ < std::min(count, oldest + PassTuning::window * width())) offer(admitted_++);
      for (const int n : std::exchange(early_, {})) offer(n);
      const bool sums_run = std::ranges::any_of(running_, [](Part part) { return part.task != idle; });
      if (oldest == count && !sums_run) return passes;
      const PassKind kind = choose_kind(sums_run);
      passes.push_back({kind, kind == sums ? take_sums() : take_others(queues_[kind])});
    }
  }

 private:
  struct Task {
    PassKind kind;
    int parts;
    int height = 0;    ///< the passes from its start to the end of the longest chain
    int waiting = 0;   ///< for operands that have not started
    int earliest = 0;  ///< the passes of sums that must come before it
    bool started = false;
    std::vector<Part> readers = {};
  };

  using Queue = std::priority_queue<std::pair<int, int>>;  ///< the height of a task, and minus its number

  int width() const { return static_cast<int>(running_.size()); }

  void offer(int n) {
    const Task& task = tasks_[n];
    if (task.waiting > 0 || n >= admitted_) return;
    if (task.earliest > sum_passes_) return early_.push_back(n);
    queues_[task.kind].emplace(task.height, -n);
  }

  /// Other passes cost several times as much as those of sums, so they wait until they are full or nothing
  /// else can go on.
  PassKind choose_kind(bool sums_run) {
    PassKind best = sums;
    std::pair most(false, 0);
    for (const auto& [kind, queue] : queues_) {
      if (kind == sums || queue.empty()) continue;
      const std::pair rank(std::ssize(queue) >= width(), queue.top().first);
      if (rank > most) std::tie(most, best) = std::tie(rank, kind);
    }
    return most.first || (!sums_run && queues_[sums].empty()) ? best : sums;
  }

  int start(Queue& queue) {
    const int n = -queue.top().second;
    queue.pop();
    tasks_[n].started = true;
    return n;
  }

  /// The result of task `n` is there once `sum_passes` passes of sums are done.
  void release(int n, int sum_passes) {
    for (const Part& part : tasks_[n].readers) {
      Task& reader = tasks_[part.task];
      reader.earliest = std::max(reader.earliest, sum_passes - part.number);
      if (--reader.waiting == 0) offer(part.task);
    }
  }

  std::vector<Part> take_sums() {
    Queue& queue = queues_[sums];
    for (Part& part : running_) {
      if (part.task != idle || queue.empty()) continue;
      part = {start(queue), 0};
      release(part.task, sum_passes_ + tasks_[part.task].parts);
    }
    std::vector<Part> parts = running_;
    while (parts.back().task == idle) parts.pop_back();
    for (Part& part : running_) {
      if (part.task != idle && ++part.number == tasks_[part.task].parts) part = {};
    }
    ++sum_passes_;
    return parts;
  }

  std::vector<Part> take_others(Queue& queue) {
    std::vector<Part> parts;
    while (!queue.empty() && std::ssize(parts) < width()) parts.push_back({start(queue), 0});
    for (const Part& part : parts) release(part.task, sum_passes_);
    return parts;
  }

  std::vector<Task> tasks_;
  std::vector<Part> running_;  ///< each member's sum
  std::map<PassKind, Queue> queues_;
  std::vector<int> early_;  ///< tasks whose operands are under way
  int admitted_ = 0;
  int sum_passes_ = 0;
};

}  // namespace odefuse::detail
