// Turns nodes of a graph into a `TeamProgram`.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "odefuse/graph/compile.hpp"
#include "odefuse/graph/pass_scheduler.hpp"
#include "odefuse/host/row_lists.hpp"
#include "odefuse/system/team_program.hpp"

namespace odefuse::detail {

/// What a `TeamProgram` points to.
template <class T>
struct PassLists {
  std::vector<GroupHead> heads;
  std::vector<PassTerm<T>> firsts;
  std::vector<PassTerm<T>> seconds;
  std::vector<int> results;
  TeamProgram<T> sizes;

  /// `place(list)` says where the backend reads a list.
  template <class Place>
  TeamProgram<T> view(const TableRead* tables, Place place) const {
    TeamProgram<T> program = sizes;
    program.heads = place(heads);
    program.firsts = place(firsts);
    program.seconds = place(seconds);
    program.results = place(results);
    program.tables = tables;
    return program;
  }

  /// As for `ProgramLists`.
  bool suits_duals() const {
    const auto finite = [](const PassTerm<T>& term) { return std::isfinite(term.coefficient); };
    return std::ranges::all_of(firsts, finite) && std::ranges::all_of(seconds, finite);
  }
};

template <class T>
class PassCompiler : InstructionList<T> {
  using Base = InstructionList<T>;
  using Layout = TeamProgram<T>;
  using Item = PassItem<T>;
  using Base::graph_;
  using Base::nodes_;
  using Base::uses_;

 public:
  /// Unless the `outputs` are for a matrix, they are all components of a vector.
  PassCompiler(const Graph<T>& graph, const std::vector<ProgramOutput>& outputs, bool for_matrix,
               int team_size, int stage_times)
      : Base(graph, outputs), width_(team_size), for_matrix_(for_matrix) {
    lists.sizes.outputs = static_cast<int>(outputs.size());
    place_kept_nodes(stage_times);
    lists.sizes.first_output = lists.sizes.slot_count;
    if (!for_matrix) lists.sizes.slot_count += lists.sizes.outputs;
    write_stage(Layout::of_p, Program<T>::of_p, 0, 0);
    write_stage(Layout::of_t, Program<T>::of_t, 0, 0);
    write_stage(Layout::of_stage_times, Program<T>::of_t, 1, stage_times);
    write_stage(Layout::of_y, Program<T>::of_y, 0, 0);
    lists.heads = std::move(rows_.heads);
    for (const Item& item : rows_.items) {
      lists.firsts.push_back(item.first);
      lists.seconds.push_back(item.second);
      lists.results.push_back(item.result);
    }
  }

  PassLists<T> lists;

 private:
  static constexpr int none = -1;
  static constexpr PassKind sums = PassScheduler::sums;

  /// The result of a task or, if there is `none`, a slot.
  struct Operand {
    int task;
    int slot = 0;
  };

  struct Product {
    T coefficient;
    Operand a;
    Operand b;
  };

  struct Task {
    std::vector<Product> terms;  ///< of a sum; another operation has each operand as an `a`
    int column = 0;              ///< of a lookup
    bool temporary = true;
    int result = 0;  ///< as in a `PassItem`; a temporary one gets it with its last pass
    int reads = 0;   ///< by tasks that are still to be written
  };

  int width_of(int id) const {
    return nodes_[id].operation == Operation::lookup ? graph_.tables[nodes_[id].c].columns : 1;
  }

  /// Gives a slot to each input, and to each result that a later stage reads.
  void place_kept_nodes(int stage_times) {
    int& count = lists.sizes.slot_count;
    const auto place = [&](int id) { uses_[id].slot = std::exchange(count, count + width_of(id)); };
    const auto place_kept = [&](int stage) {
      for (int id = graph_.zero; id < nodes_.size(); ++id) {
        if (uses_[id].kept && uses_[id].stage == stage) place(id);
      }
    };
    for (int id = 0; id < graph_.zero; ++id) {
      if (id != Graph<T>::time) place(id);
    }
    place(Graph<T>::time);
    place_kept(Program<T>::of_t);
    lists.sizes.slot_of_t = uses_[Graph<T>::time].slot;
    lists.sizes.time_slots = count - lists.sizes.slot_of_t;
    count += stage_times * lists.sizes.time_slots;
    place_kept(Program<T>::of_p);
  }

  /// The instructions of the stage `source`, once for each of some blocks of slots for t.
  void write_stage(int stage, int source, int first_block, int last_block) {
    tasks_.clear();
    scheduler_ = PassScheduler(width_);
    std::vector<std::vector<int>> task_of(last_block + 1);
    for (int block = first_block; block <= last_block; ++block) task_of[block].assign(nodes_.size(), none);
    for (const auto& instruction : this->instructions_) {
      for (int block = first_block; block <= last_block && instruction.stage == source; ++block)
        add_task(instruction, block, task_of[block]);
    }
    lists.sizes.start[stage] = static_cast<int>(rows_.heads.size());
    for (const PassScheduler::Pass& pass : scheduler_.schedule()) write_pass(pass);
    rows_.end();
    lists.sizes.first_head[stage] = rows_.heads[lists.sizes.start[stage]];
  }

  void add_task(const typename Base::Instruction& instruction, int block, std::vector<int>& task_of) {
    const auto slot_of = [&](int id) {
      return uses_[id].slot + (uses_[id].stage == Program<T>::of_t ? block * lists.sizes.time_slots : 0);
    };
    const auto operand = [&](int id) {
      const int holder = this->holder(id);
      const int column = id == holder ? 0 : nodes_[id].b;
      return task_of[holder] == none ? Operand{none, slot_of(holder) + column}
                                     : Operand{task_of[holder] + column};
    };
    const Operation operation = instruction.kind.operation;
    const PassKind kind = operation >= Operation::linear
                              ? sums
                              : PassKind{static_cast<int>(operation), instruction.kind.detail};
    Task task;
    for (const auto& term : this->terms_of(instruction))
      task.terms.push_back({term.coefficient, operand(term.a), operand(term.b)});
    while (std::ssize(task.terms) > PassTuning::longest_sum) task.terms = partial_sums(task.terms);
    const int result = instruction.result;
    if (instruction.kind.target == Target::output) {
      task.temporary = false;
      task.result = for_matrix_ ? ~result : lists.sizes.first_output + result;
      return append(kind, std::move(task));
    }
    task_of[result] = static_cast<int>(tasks_.size());
    task.temporary = !uses_[result].kept;
    for (; task.column < width_of(result); ++task.column) {
      task.result = slot_of(result) + task.column;
      append(kind, task);
    }
  }

  std::vector<Product> partial_sums(const std::vector<Product>& terms) {
    std::vector<Product> partial;
    for (auto first = terms.begin(); first != terms.end();) {
      const auto end = first + std::min<std::ptrdiff_t>(PassTuning::longest_sum, terms.end() - first);
      partial.push_back({1, {static_cast<int>(tasks_.size())}, {none, Layout::slot_of_one}});
      append(sums, {{std::exchange(first, end), end}});
    }
    return partial;
  }

  void append(PassKind kind, Task task) {
    const auto count = static_cast<int>(task.terms.size());
    scheduler_.add(kind, kind == sums ? (count + Item::terms - 1) / Item::terms : 1);
    for (int n = 0; n < count; ++n) {
      for (const Operand& operand : std::array{task.terms[n].a, task.terms[n].b}) {
        if (operand.task == none) continue;
        ++tasks_[operand.task].reads;
        scheduler_.needs(operand.task, kind == sums ? n / Item::terms : 0);
      }
    }
    tasks_.push_back(std::move(task));
  }

  /// A slot that a pass reads is free only after it.
  void write_pass(const PassScheduler::Pass& pass) {
    std::vector<int> freed;
    const auto read = [&](const Operand& operand) {
      if (operand.task == none) return static_cast<std::uint32_t>(operand.slot);
      Task& source = tasks_[operand.task];
      if (--source.reads == 0 && source.temporary) freed.push_back(source.result);
      return static_cast<std::uint32_t>(source.result);
    };
    std::vector<Item> row(pass.parts.size());
    for (std::size_t member = 0; member < row.size(); ++member) {
      const auto [number, part] = pass.parts[member];
      if (number == PassScheduler::idle) continue;
      Task& task = tasks_[number];
      const auto count = static_cast<int>(task.terms.size());
      const auto term = [&](int n) {
        if (n >= count) return PassTerm<T>{};
        return PassTerm<T>{task.terms[n].coefficient, read(task.terms[n].a), read(task.terms[n].b)};
      };
      Item& item = row[member];
      if (pass.kind == sums) {
        item = {term(Item::terms * part), term(Item::terms * part + 1)};
        if (Item::terms * (part + 1) < count) continue;
      } else {
        item = {{0, term(0).a, term(1).a}, {0, term(2).a, static_cast<std::uint32_t>(task.column)}};
      }
      if (task.temporary) task.result = allocate();
      item.result = task.result;
    }
    rows_.add(std::move(row), pass.kind == sums ? Item::passes_together : 1, pass.kind.first,
              pass.kind.second);
    free_.insert(free_.end(), freed.begin(), freed.end());
  }

  int allocate() {
    if (free_.empty()) return lists.sizes.slot_count++;
    const int slot = free_.back();
    free_.pop_back();
    return slot;
  }

  int width_;
  bool for_matrix_;
  std::vector<Task> tasks_;
  PassScheduler scheduler_{width_};
  RowLists<Item> rows_{width_};
  std::vector<int> free_;
};

template <class T, bool ForTeam>
using ListsOf = std::conditional_t<ForTeam, PassLists<T>, ProgramLists<T>>;

/// The arguments are those of `PassCompiler`.
template <bool ForTeam, class T>
ListsOf<T, ForTeam> compile_program(const Graph<T>& graph, const std::vector<ProgramOutput>& outputs,
                                    [[maybe_unused]] bool for_matrix, [[maybe_unused]] int team_size,
                                    [[maybe_unused]] int stage_times) {
  if constexpr (ForTeam) {
    return PassCompiler<T>(graph, outputs, for_matrix, team_size, stage_times).lists;
  } else {
    return ProgramCompiler<T>(graph, outputs).lists;
  }
}

}  // namespace odefuse::detail
