// Turns nodes of a graph into a `Program`. Products are folded into sums, operations of one kind that do not
// depend on each other are put together, and slots are reused. No sum or product changes its order.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <tuple>
#include <vector>

#include "odefuse/graph/graph.hpp"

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

/// A node, and its place in the array that a program writes.
struct ProgramOutput {
  int node;
  int place;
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
class ProgramCompiler {
  using Layout = Program<T>;
  static constexpr int one = Graph<T>::one;

 public:
  ProgramCompiler(const Graph<T>& graph, const std::vector<ProgramOutput>& outputs)
      : graph_(graph), nodes_(graph.nodes), uses_(nodes_.size()) {
    count_uses(outputs);
    select_instructions(outputs);
    schedule();
    lists.outputs = static_cast<int>(outputs.size());
    write_lists();
  }

  ProgramLists<T> lists;

 private:
  struct Use {
    int count = 0;  ///< as an operand or an output
    int reads = 0;  ///< by instructions that are still to be written
    int first_output = -1;
    int level = 0;
    int slot = 0;
    int stage = Layout::of_p;
    bool kept = false;  ///< whether its slot must outlast its stage
  };

  struct Term {
    T coefficient;
    int a;
    int b;
  };

  /// Any other operation than a sum has its operands as the `a` of its terms.
  struct Instruction {
    Run kind;
    int result;  ///< a node, or a place in the output
    int stage;
    int first_term;
    int term_count;
    int level = 0;
  };

  static bool is_sum(const Node& node) {
    return node.operation == Operation::add || node.operation == Operation::subtract;
  }

  std::span<const Term> terms_of(const Instruction& instruction) const {
    return std::span(terms_).subspan(instruction.first_term, instruction.term_count);
  }

  /// The node whose slot holds the value of `id`.
  int holder(int id) const { return nodes_[id].operation == Operation::column ? nodes_[id].a : id; }

  void count_uses(const std::vector<ProgramOutput>& outputs) {
    for (const ProgramOutput& output : outputs) ++uses_[output.node].count;
    for (int id = nodes_.size() - 1; id >= 0; --id) {
      for (int k = 0; uses_[id].count > 0 && k < nodes_[id].operand_count(); ++k)
        ++uses_[nodes_[id].operand(k)].count;
    }
    uses_[Graph<T>::time].stage = Layout::of_t;
    for (int id = graph_.first_state; id < graph_.zero; ++id) uses_[id].stage = Layout::of_y;
    for (int id = graph_.zero; id < nodes_.size(); ++id) {
      for (int k = 0; uses_[id].count > 0 && k < nodes_[id].operand_count(); ++k)
        uses_[id].stage = std::max(uses_[id].stage, uses_[nodes_[id].operand(k)].stage);
    }
  }

  /// Whether node `id` can be computed inside the one instruction of `stage` that uses it.
  bool folds(int id, int stage) const { return uses_[id].count == 1 && uses_[id].stage == stage; }

  /// Node `id` as a coefficient times another, which costs nothing.
  Term scaled(int id) const {
    const Node& node = nodes_[id];
    if (graph_.is_constant(id)) return {graph_.value(id), one, one};
    if (node.operation == Operation::multiply && graph_.is_constant(node.a))
      return {graph_.value(node.a), node.b, one};
    return {1, id, one};
  }

  void add_term(int id, T sign, bool fold) {
    const Node& node = nodes_[id];
    Term term = scaled(id);
    if (fold && node.operation == Operation::multiply && !graph_.is_constant(node.a)) {
      const bool second_scaled = scaled(node.a).a == node.a;
      term = scaled(second_scaled ? node.b : node.a);
      term.b = second_scaled ? node.a : node.b;
    }
    term.coefficient *= sign;
    terms_.push_back(term);
  }

  /// Appends the terms of node `id`, which is only copied unless `fold`.
  Run expand(int id, int stage, bool fold) {
    const Node& node = nodes_[id];
    const auto first = std::ssize(terms_);
    if (fold && node.operation > Operation::column) {
      for (int k = 0; k < node.operand_count(); ++k) terms_.push_back({1, node.operand(k), one});
      return {node.operation, false, node.operation == Operation::select ? 0 : node.c, 1};
    }
    for (; fold && is_sum(nodes_[id]); id = nodes_[id].a, fold = folds(id, stage))
      add_term(nodes_[id].b, nodes_[id].operation == Operation::add ? 1 : -1, folds(nodes_[id].b, stage));
    add_term(id, 1, fold);
    std::reverse(terms_.begin() + first, terms_.end());
    const bool linear =
        std::all_of(terms_.begin() + first, terms_.end(), [](const Term& term) { return term.b == one; });
    return {linear ? Operation::linear : Operation::bilinear, false,
            static_cast<int>(std::ssize(terms_) - first), 1};
  }

  void add_instruction(int id, int result, int stage, bool to_output, bool fold) {
    const auto first = static_cast<int>(terms_.size());
    Run kind = expand(id, stage, fold);
    kind.to_output = to_output;
    instructions_.push_back({kind, result, stage, first, static_cast<int>(terms_.size()) - first});
    for (const Term& term : terms_of(instructions_.back())) {
      for (const int operand : {holder(term.a), holder(term.b)}) {
        ++uses_[operand].reads;
        uses_[operand].kept = uses_[operand].kept || uses_[operand].stage < stage;
      }
    }
  }

  /// From the last node to the first, so that only those that are read get an instruction.
  void select_instructions(const std::vector<ProgramOutput>& outputs) {
    std::vector<int> next_output(outputs.size());
    for (int n = 0; n < std::ssize(outputs); ++n)
      next_output[n] = std::exchange(uses_[outputs[n].node].first_output, n);
    for (int id = nodes_.size() - 1; id >= 0; --id) {
      const Operation operation = nodes_[id].operation;
      const bool computed = id >= graph_.zero && operation != Operation::column;
      for (int n = uses_[id].first_output; n >= 0; n = next_output[n])
        add_instruction(id, outputs[n].place, Layout::of_y, true,
                        computed && operation != Operation::function && folds(id, Layout::of_y));
      if (computed && uses_[id].reads > 0) add_instruction(id, id, uses_[id].stage, false, true);
    }
    std::reverse(instructions_.begin(), instructions_.end());
  }

  /// Sorts each window by dependency depth, and then by kind.
  void schedule() {
    const auto sort = [](auto first, auto last) {
      std::sort(first, last, [](const Instruction& x, const Instruction& y) {
        return std::tie(x.stage, x.level, x.kind.operation, x.kind.detail, x.kind.to_output, x.first_term) <
               std::tie(y.stage, y.level, y.kind.operation, y.kind.detail, y.kind.to_output, y.first_term);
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
        if (!instruction->kind.to_output) uses_[instruction->result].level = level + 1;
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
        out.runs.back().detail == kind.detail && out.runs.back().to_output == kind.to_output) {
      ++out.runs.back().count;
    } else {
      out.runs.push_back(kind);
    }
    for (const Term& term : terms_of(instruction)) {
      if (kind.operation >= Operation::linear) out.coefficients.push_back(term.coefficient);
      out.operands.push_back(read(term.a));
      if (kind.operation == Operation::bilinear) out.operands.push_back(read(term.b));
    }
    out.operands.push_back(kind.to_output ? instruction.result : allocate(instruction.result));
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

  const Graph<T>& graph_;
  const NodeSet& nodes_;
  std::vector<Use> uses_;
  std::vector<Term> terms_;
  std::vector<Instruction> instructions_;
  std::vector<int> free_;
};

}  // namespace odefuse::detail
