// Enters operations in a graph, or checks them against one.
#pragma once

#include <new>
#include <utility>

#include "odefuse/graph/tape.hpp"

namespace odefuse::detail {

/// Where this thread's `Recorded` numbers go while it lives: into a graph, or past one, to check that they
/// are already there.
template <class T>
class Recorder {
 public:
  static constexpr int most_nodes = 1 << 22;
  static constexpr int most_repeats =
      1 << 14;  ///< of decisions on one path, which is then taken for an endless loop

  /// The nodes that the present path has branched on, each as 2 node + the way taken.
  Vec<int, PathWalker::max_depth> decisions{};
  int depth = 0;
  int repeats = 0;
  bool missed = false;  ///< whether a node was not found, or could not be entered
  bool full = false;

  explicit Recorder(Graph<T>& graph) : Recorder(std::as_const(graph)) { growing_ = &graph; }
  explicit Recorder(const Graph<T>& graph)
      : graph_(graph), outer_(std::exchange(current(), this)), expected_(graph.zero + 1) {}
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() { current() = outer_; }

  static Recorder*& current() {
    static thread_local Recorder* recorder = nullptr;
    return recorder;
  }

  const Graph<T>& graph() const { return graph_; }

  int enter(const Node& node) {
    if (growing_ != nullptr) {
      try {
        if (!full && graph_.nodes.size() < most_nodes) return growing_->nodes.insert(node);
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): dual numbers need no memory.
      }
      full = true;
      return miss();
    }
    if (expected_ < graph_.nodes.size() && graph_.nodes[expected_] == node) return expected_++;
    const int id = graph_.nodes.find(node);
    return id != NodeSet::absent ? id : miss();
  }

  int enter(const TableRead& table) {
    const int number = graph_.table_number(table);
    if (growing_ != nullptr && number == std::ssize(graph_.tables)) growing_->tables.push_back(table);
    return number;
  }

  /// Returns a stand-in for the node.
  int miss() {
    missed = true;
    return Graph<T>::time;
  }

  /// A condition that the path has met before goes the same way again.
  bool decide(int condition, const void* site, double bound) {
    for (int n = 0; n < depth && !missed; ++n) {
      if (decisions[n] / 2 != condition) continue;
      return ++repeats > most_repeats ? PathWalker::current().guess() : decisions[n] % 2 != 0;
    }
    const bool taken = PathWalker::current().decide(site, bound);
    if (depth < PathWalker::max_depth) decisions[depth++] = 2 * condition + (taken ? 1 : 0);
    return taken;
  }

 private:
  const Graph<T>& graph_;
  Graph<T>* growing_ = nullptr;
  Recorder* outer_;
  int expected_;  ///< a second call makes its nodes in the order of the first
};

}  // namespace odefuse::detail
