// Makes the lists of a sparse LU that is read at run time. Each entry of the factors, and each component of a
// solution, is one sum, which stays in a register. Independent sums are adjacent, so that the processor can
// overlap them.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>
#include <span>
#include <tuple>
#include <vector>

#include "odefuse/host/lu_rows.hpp"

namespace odefuse::detail {

/// Groups of operations, each with one target, and the order in which to take them.
template <int LuInstruction::* Target>
class GroupedSums {
 public:
  /// Groups those of `ops` that `counts`, in which every operand is complete before it is read. The operands
  /// `first` and `second` are other targets, unless `first` is the target itself.
  ODEFUSE_DETAIL_COLD GroupedSums(std::span<const LuInstruction> ops, int targets,
                                  bool (*counts)(const LuInstruction&))
      : order(targets), start_(targets + 2) {
    std::vector<int> level(targets);
    for (const LuInstruction& op : ops) {
      start_[op.*Target + 2] += counts(op) ? 1 : 0;
      for (const int operand : {op.first, op.second}) {
        if (operand != op.*Target) level[op.*Target] = std::max(level[op.*Target], level[operand] + 1);
      }
    }
    std::partial_sum(start_.begin(), start_.end(), start_.begin());
    terms_.resize(start_.back());
    for (const LuInstruction& op : ops) {
      if (counts(op)) terms_[start_[op.*Target + 1]++] = op;
    }
    std::iota(order.begin(), order.end(), 0);
    const auto key = [&](int i) { return std::tuple(level[i], terms(i).size(), i); };
    std::sort(order.begin(), order.end(), [&](int a, int b) { return key(a) < key(b); });
  }

  std::span<const LuInstruction> terms(int target) const {
    return {terms_.data() + start_[target], terms_.data() + start_[target + 1]};
  }

  /// Shortens the critical path of a substitution by one thread. A chain of sums of one term, each of which
  /// reads the one before, is kept together and counts as one level. The term that is ready last comes last.
  ODEFUSE_DETAIL_COLD void follow_chains() {
    struct Place {
      int level;
      std::size_t terms;
      int head;
      int link;
      auto operator<=>(const Place&) const = default;
    };
    std::vector<Place> place(order.size());
    std::vector<bool> followed(order.size());
    for (const int row : order) {
      const std::span own(terms_.data() + start_[row], terms(row).size());
      std::ranges::sort(own, {}, [&](const LuInstruction& op) { return place[op.second]; });
      const int last = own.empty() ? row : own.back().second;
      if (own.size() == 1 && place[last].terms == 1 && !followed[last]) {
        followed[last] = true;
        place[row] = place[last];
        ++place[row].link;
      } else {
        place[row] = {own.empty() ? 0 : place[last].level + 1, own.size(), row, 0};
      }
    }
    std::ranges::sort(order, {}, [&](int row) { return place[row]; });
  }

  std::vector<int> order;

 private:
  std::vector<int> start_;
  std::vector<LuInstruction> terms_;
};

/// What a `ListedPlan` points to. The lists are empty if the matrix is dense.
struct LuLists {
  ListedShape shape;
  std::vector<LuInstruction> ops;
  std::vector<int> sums;

  LuLists() = default;

  template <int N, int TeamSize = 1>
  explicit LuLists(const Pattern<N>& pattern, Int<TeamSize> /*team_size*/ = {}) {
    const auto analysis = std::make_unique<Symbolic<N>>(pattern);
    if (!analysis->beats_dense()) return;
    shape = {analysis->shape()};
    ops.resize(shape.start[LuPhase::count]);
    analysis->write(ops.data());
    if constexpr (TeamSize > 1) {
      gather_rows<N>(TeamSize);
    } else {
      gather_sums<N>();
    }
    ops.resize(shape.start[LuPhase::factor]);
    ops.shrink_to_fit();
  }

  std::span<const LuInstruction> list(int which) const {
    return {ops.data() + shape.start[which], ops.data() + shape.start[which + 1]};
  }

 private:
  /// Makes room in a run for a sum that takes `length` numbers.
  void begin_sum(std::size_t terms, std::size_t length) {
    if (open_run_ == sums.size() || sums[open_run_] != static_cast<int>(terms)) {
      open_run_ = sums.size();
      sums.insert(sums.end(), {static_cast<int>(terms), 2});
    }
    sums[open_run_ + 1] += static_cast<int>(length);
  }

  int end_list() { return static_cast<int>(open_run_ = sums.size()); }

  /// Replaces the last three lists by sums, and numbers the entries in the order in which a solve reads them.
  template <int N>
  ODEFUSE_DETAIL_COLD void gather_sums() {
    std::vector<int> place(shape.entry_count);
    int placed = 0;
    for (const int which : {LuPhase::lower, LuPhase::upper}) {
      auto groups = substitution<N>(list(which));
      groups.follow_chains();
      for (const int row : groups.order) {
        if (which == LuPhase::upper && groups.terms(row).empty()) continue;
        begin_sum(groups.terms(row).size(), 1 + groups.terms(row).size());
        sums.push_back(row);
        for (const LuInstruction& op : groups.terms(row)) {
          sums.push_back(op.second);
          place[op.entry] = placed++;
        }
        if (which == LuPhase::lower) place[list(LuPhase::diagonal)[row].entry] = placed++;
      }
      (which == LuPhase::lower ? shape.lower_end : shape.upper_end) = end_list();
    }
    each_elimination([&](int entry, int pivot, std::span<const LuInstruction> terms) {
      begin_sum(terms.size(), 2 + 2 * terms.size());
      sums.insert(sums.end(), {place[entry], pivot == ListedShape::no_pivot ? pivot : place[pivot]});
      for (const LuInstruction& op : terms) sums.insert(sums.end(), {place[op.first], place[op.second]});
    });
    shape.factor_end = end_list();
    for (int run = 0; run < shape.upper_end; run += sums[run + 1]) sums.push_back(run);
    shape.transposed_end = end_list();
    for (LuInstruction& op : std::span(ops).first(shape.start[LuPhase::factor])) op.entry = place[op.entry];
  }

  /// Replaces the last three lists by a team's rows.
  template <int N>
  ODEFUSE_DETAIL_COLD void gather_rows(int team_size) {
    RowLists<LuStep> rows(team_size);
    const auto end_rows = [&] {
      rows.end();
      return static_cast<int>(rows.heads.size() * sizeof(GroupHead) / sizeof(int));
    };
    for (const int which : {LuPhase::lower, LuPhase::upper})
      substitution_steps<N>(which, list(which)).append_to(rows, team_size);
    shape.upper_end = end_rows();
    LuScheduler elimination(shape.entry_count, true);
    each_elimination([&](int entry, int pivot, std::span<const LuInstruction> terms) {
      LuScheduler::Sum sum{entry, pivot};
      for (const LuInstruction& op : terms) sum.terms.emplace_back(op.first, op.second);
      elimination.add(std::move(sum));
    });
    elimination.append_to(rows, team_size);
    shape.factor_end = end_rows();
    for (const int which : {LuPhase::upper, LuPhase::lower}) {
      std::vector<LuInstruction> transposed(list(which).rbegin(), list(which).rend());
      for (LuInstruction& op : transposed) std::swap(op.first, op.second);
      substitution_steps<N>(which, transposed).append_to(rows, team_size);
    }
    shape.transposed_end = end_rows();
    sums.resize(shape.transposed_end + rows.items.size() * sizeof(LuStep) / sizeof(int));
    std::memcpy(sums.data(), rows.heads.data(), rows.heads.size() * sizeof(GroupHead));
    std::memcpy(sums.data() + shape.transposed_end, rows.items.data(), rows.items.size() * sizeof(LuStep));
  }

  /// Those of a substitution with the factor `which`.
  template <int N>
  ODEFUSE_DETAIL_COLD LuScheduler substitution_steps(int which, std::span<const LuInstruction> terms) const {
    const auto groups = substitution<N>(terms);
    LuScheduler steps(N, false);
    for (const int row : groups.order) {
      LuScheduler::Sum sum{
          row, which == LuPhase::lower ? list(LuPhase::diagonal)[row].entry : ListedShape::no_pivot};
      for (const LuInstruction& op : groups.terms(row)) sum.terms.emplace_back(op.entry, op.second);
      steps.add(std::move(sum));
    }
    return steps;
  }

  template <int N>
  static GroupedSums<&LuInstruction::first> substitution(std::span<const LuInstruction> terms) {
    return {terms, N, [](const LuInstruction&) { return true; }};
  }

  /// Calls `body(entry, its pivot, its updates)` for each entry that changes, after those that it reads.
  template <class Body>
  ODEFUSE_DETAIL_COLD void each_elimination(Body body) const {
    std::vector<int> pivot(shape.entry_count, ListedShape::no_pivot);
    for (const LuInstruction& op : list(LuPhase::diagonal)) pivot[op.entry] = op.entry;
    for (const LuInstruction& op : list(LuPhase::upper))
      pivot[op.entry] = list(LuPhase::diagonal)[op.first].entry;
    // L is left unscaled.
    std::vector<LuInstruction> needed;
    for (const LuInstruction& op : list(LuPhase::factor)) {
      if (op.kind != Elimination::scale || pivot[op.entry] != ListedShape::no_pivot) needed.push_back(op);
    }
    const GroupedSums<&LuInstruction::entry> groups(
        needed, shape.entry_count, [](const LuInstruction& op) { return op.kind == Elimination::update; });
    for (const int entry : groups.order) {
      if (!groups.terms(entry).empty() || pivot[entry] != ListedShape::no_pivot)
        body(entry, pivot[entry], groups.terms(entry));
    }
  }

  std::size_t open_run_ = 0;
};

/// `place(list)` says where the backend reads a list.
template <class Place>
ListedPlan plan_of(const LuLists& lists, Place place) {
  return {lists.shape, lists.ops.empty() ? nullptr : place(lists.ops), place(lists.sums)};
}

}  // namespace odefuse::detail
