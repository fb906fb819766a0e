// Chooses the instructions that compute some nodes of a graph. Products are folded into sums, and no sum or
// product changes its order.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "odefuse/graph/graph.hpp"

namespace odefuse::detail {

/// A node, and its place in the array that a program writes or adds to.
struct ProgramOutput {
  int node;
  int place;
  Target target = Target::output;
};

/// Every instruction comes after those that it reads. A derived class puts them in its own order.
template <class T>
class InstructionList {
  using Layout = Program<T>;
  static constexpr int one = Graph<T>::one;

 protected:
  InstructionList(const Graph<T>& graph, const std::vector<ProgramOutput>& outputs)
      : graph_(graph), nodes_(graph.nodes), uses_(nodes_.size()) {
    count_uses(outputs);
    select_instructions(outputs);
  }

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

  std::span<const Term> terms_of(const Instruction& instruction) const {
    return std::span(terms_).subspan(instruction.first_term, instruction.term_count);
  }

  /// The node whose slot holds the value of `id`.
  int holder(int id) const { return nodes_[id].operation == Operation::column ? nodes_[id].a : id; }

  const Graph<T>& graph_;
  const NodeSet& nodes_;
  std::vector<Use> uses_;
  std::vector<Term> terms_;
  std::vector<Instruction> instructions_;

 private:
  static bool is_sum(const Node& node) {
    return node.operation == Operation::add || node.operation == Operation::subtract;
  }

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
      return {node.operation, Target::slot, node.operation == Operation::select ? 0 : node.c, 1};
    }
    for (; fold && is_sum(nodes_[id]); id = nodes_[id].a, fold = folds(id, stage))
      add_term(nodes_[id].b, nodes_[id].operation == Operation::add ? 1 : -1, folds(nodes_[id].b, stage));
    add_term(id, 1, fold);
    std::reverse(terms_.begin() + first, terms_.end());
    const bool linear =
        std::all_of(terms_.begin() + first, terms_.end(), [](const Term& term) { return term.b == one; });
    return {linear ? Operation::linear : Operation::bilinear, Target::slot,
            static_cast<int>(std::ssize(terms_) - first), 1};
  }

  void add_instruction(int id, int result, int stage, Target target, bool fold) {
    const auto first = static_cast<int>(terms_.size());
    Run kind = expand(id, stage, fold);
    kind.target = target;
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
      for (int n = uses_[id].first_output; n >= 0; n = next_output[n]) {
        const bool reaches = outputs[n].target == Target::total ? operation < Operation::column
                                                                : operation != Operation::function;
        add_instruction(id, outputs[n].place, Layout::of_y, outputs[n].target,
                        computed && reaches && folds(id, Layout::of_y));
      }
      if (computed && uses_[id].reads > 0) add_instruction(id, id, uses_[id].stage, Target::slot, true);
    }
    std::reverse(instructions_.begin(), instructions_.end());
  }
};

}  // namespace odefuse::detail
