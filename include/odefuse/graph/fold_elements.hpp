// Puts the values of the elements that a graph reads from arrays at constant indices in place of those reads.
// A weight then becomes the coefficient of a sum, and takes no slot. The arrays must be on the host.
#pragma once

#include <vector>

#include "odefuse/graph/instructions.hpp"
#include "odefuse/graph/recorded.hpp"

namespace odefuse::detail {

template <class T>
bool is_fixed_read(const Graph<T>& graph, const Node& lookup) {
  return graph.tables[lookup.c].kind == LookupKind::element && graph.is_constant(lookup.a) &&
         graph.is_constant(lookup.b);
}

/// The number of the first element of such a read.
template <class T>
std::ptrdiff_t fixed_element(const Graph<T>& graph, const Node& lookup) {
  return run_start(graph.tables[lookup.c], graph.value(lookup.b), graph.value(lookup.a));
}

/// `node` has operands that are folded already. The graph is that of the current `Recorder`.
template <class T>
int fold_node(Graph<T>& graph, const Node& node) {
  const auto number = [&](int id) { return number_of(graph, id); };
  if (node.operation == Operation::column) {
    const Node lookup = graph.nodes[node.a];
    const TableRead& array = graph.tables[lookup.c];
    if (is_fixed_read(graph, lookup) && array.block != nullptr && array.parts == 1 &&
        array.real_bytes == sizeof(T))
      return node_of(Recorded<T>((&stored_at<T>(array.block))[fixed_element(graph, lookup) + node.b]));
  } else if (node.operation == Operation::multiply) {
    return node_of(number(node.a) * number(node.b));
  } else if (node.operation == Operation::select && node.c == graph.zero) {
    // With the weight outside, all terms of one cotangent share their gate.
    const Node chosen = graph.nodes[node.b];
    if (chosen.operation == Operation::multiply && graph.is_constant(chosen.a) &&
        isfinite(graph.value(chosen.a)))
      return node_of(number(chosen.a) * record_select(number(node.a), number(chosen.b), number(node.c)));
  }
  return graph.nodes.insert(node);
}

/// It adds nodes to the graph, and turns the outputs to those.
template <class T>
void fold_elements(Graph<T>& graph, std::vector<ProgramOutput>& outputs) {
  std::vector<int> roots;
  roots.reserve(outputs.size());
  for (const ProgramOutput& output : outputs) roots.push_back(output.node);
  const std::vector<char> needed = graph.ancestors(roots);
  std::vector<int> folded(needed.size());
  for (int id = 0; id < std::ssize(needed); ++id) {
    if (needed[id] != 0) folded[id] = fold_node(graph, graph.nodes[id].renamed(folded));
  }
  for (ProgramOutput& output : outputs) output.node = folded[output.node];
}

}  // namespace odefuse::detail
