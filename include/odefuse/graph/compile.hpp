// Turns nodes of a graph into a `Program`. Operations of one kind that do not depend on each other are put
// together, and slots are reused.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>
#include <vector>

#include "odefuse/graph/instructions.hpp"

namespace odefuse::detail {

struct ProgramTuning {
  /// Operations are reordered among this many neighbours. More would make longer runs, and need more slots.
  static constexpr int window = 256;

  // Costs on packs, in compiled additions.
  static constexpr int listed_cost = 3;  ///< of reading an operation or a term from a list
  static constexpr int division_cost = 8;
  static constexpr int function_cost = 30;
  static constexpr int lookup_cost = 150;

  static constexpr int cost(Operation operation) {
    return operation == Operation::divide     ? division_cost
           : operation == Operation::function ? function_cost
           : operation == Operation::lookup   ? lookup_cost
                                              : 1;
  }
};

inline constexpr auto in_place = [](const auto& list) { return list.data(); };

/// What a `Program` points to.
template <class T>
struct ProgramLists {
  struct Lists {
    std::vector<Run> runs;
    std::vector<std::uint32_t> operands;
    std::vector<T> coefficients;
    std::int64_t cost = 0;
  };
  std::array<Lists, Program<T>::stages> stage;
  int slot_count = 0;
  int outputs = 0;

  /// `place(list)` says where the backend reads a list.
  template <class Place>
  Program<T> view(const TableRead* tables, Place place) const {
    Program<T> program{{}, tables, slot_count, outputs};
    for (int s = 0; s < Program<T>::stages; ++s) {
      const Lists& lists = stage[s];
      const Run* runs = place(lists.runs);
      program.stage[s] = {runs, runs + lists.runs.size(), place(lists.operands), place(lists.coefficients)};
    }
    return program;
  }

  /// False if a coefficient is not finite: with dual numbers its derivative would be inf * 0.
  bool suits_duals() const {
    return std::ranges::all_of(stage, [](const Lists& lists) {
      return std::ranges::all_of(lists.coefficients, [](T c) { return std::isfinite(c); });
    });
  }

  std::size_t bytes() const {
    std::size_t total = 0;
    for (const Lists& lists : stage) {
      total += lists.runs.capacity() * sizeof(Run) + lists.operands.capacity() * sizeof(std::uint32_t) +
               lists.coefficients.capacity() * sizeof(T);
    }
    return total;
  }
};

template <class T>
class ProgramCompiler : InstructionList<T> {
  using Base = InstructionList<T>;
  using Layout = Program<T>;
  using Base::graph_;
  using Base::holder;
  using Base::instructions_;
  using Base::nodes_;
  using Base::terms_of;
  using Base::uses_;
  using Instruction = typename Base::Instruction;
  using Term = typename Base::Term;
  using Use = typename Base::Use;

 public:
  ProgramCompiler(const Graph<T>& graph, const std::vector<ProgramOutput>& outputs) : Base(graph, outputs) {
    schedule();
    lists.outputs = static_cast<int>(outputs.size());
    write_lists();
  }

  ProgramLists<T> lists;

 private:
  /// Sorts each window by dependency depth, and then by kind.
  void schedule() {
    const auto sort = [](auto first, auto last) {
      std::sort(first, last, [](const Instruction& x, const Instruction& y) {
        return std::tie(x.stage, x.level, x.kind.operation, x.kind.detail, x.kind.target, x.first_term) <
               std::tie(y.stage, y.level, y.kind.operation, y.kind.detail, y.kind.target, y.first_term);
      });
    };
    int floor = 0;
    for (auto first = instructions_.begin(); first != instructions_.end();) {
      const auto last = first + std::min<std::ptrdiff_t>(ProgramTuning::window, instructions_.end() - first);
      int top = floor;
      for (auto instruction = first; instruction != last; ++instruction) {
        int level = floor;
        for (const Term& term : terms_of(*instruction))
          level = std::max({level, uses_[holder(term.a)].level, uses_[holder(term.b)].level});
        instruction->level = level + 1;
        if (instruction->kind.target == Target::slot) uses_[instruction->result].level = level + 1;
        top = std::max(top, level + 1);
      }
      sort(first, last);
      floor = top;
      first = last;
    }
  }

  void write_lists() {
    for (int id = 0; id < graph_.zero; ++id) uses_[id].slot = id;
    lists.slot_count = graph_.zero;
    for (int stage = 0; stage < Layout::stages; ++stage) {
      for (const Instruction& instruction : instructions_) {
        if (instruction.stage == stage) write(instruction, lists.stage[stage]);
      }
    }
  }

  void write(const Instruction& instruction, typename ProgramLists<T>::Lists& out) {
    const Run& kind = instruction.kind;
    if (!out.runs.empty() && out.runs.back().operation == kind.operation &&
        out.runs.back().detail == kind.detail && out.runs.back().target == kind.target) {
      ++out.runs.back().count;
    } else {
      out.runs.push_back(kind);
    }
    for (const Term& term : terms_of(instruction)) {
      if (kind.operation >= Operation::linear) out.coefficients.push_back(term.coefficient);
      out.operands.push_back(read(term.a));
      if (kind.operation == Operation::bilinear) out.operands.push_back(read(term.b));
    }
    out.operands.push_back(kind.target == Target::slot ? allocate(instruction.result) : instruction.result);
    out.cost += ProgramTuning::cost(kind.operation) +
                ProgramTuning::listed_cost * std::max(instruction.term_count - 1, 1);
  }

  int read(int id) {
    Use& use = uses_[holder(id)];
    if (id != holder(id)) return use.slot + nodes_[id].b;
    if (--use.reads == 0 && !use.kept && id >= graph_.zero) free_.push_back(use.slot);
    return use.slot;
  }

  int allocate(int id) {
    Use& use = uses_[id];
    const bool lookup = nodes_[id].operation == Operation::lookup;
    if (use.kept || lookup || free_.empty()) {
      use.slot = lists.slot_count;
      lists.slot_count += lookup ? graph_.tables[nodes_[id].c].columns : 1;
    } else {
      use.slot = free_.back();
      free_.pop_back();
    }
    return use.slot;
  }

  std::vector<int> free_;
};

}  // namespace odefuse::detail
