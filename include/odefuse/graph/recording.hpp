// Records every path through a right-hand side, and merges them into one graph.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "odefuse/graph/recorded.hpp"

namespace odefuse::detail {

/// Makes `condition ? a : b`. Where a and b are the same operation, the choice moves into its operands, so
/// that what follows a branch in the user's function is not there once for each path.
template <class T>
class PathMerger {
 public:
  PathMerger(Graph<T>& graph, int condition)
      : nodes_(graph.nodes), condition_(condition), budget_(nodes_.size()) {}

  int choose(int a, int b, int depth = 0) {
    if (a == b) return a;
    const auto pair = static_cast<std::size_t>(pairs_.insert({Operation::select, a, b}));
    if (pair < merged_.size()) return merged_[pair];
    merged_.push_back(0);
    Node node = nodes_[a];
    const Node other = nodes_[b];
    const bool alike = node.operation == other.operation && node.operand_count() >= 2 &&
                       (node.operation == Operation::select || node.c == other.c);
    if (alike && depth < most_depth && pairs_.size() < budget_) {
      node.a = choose(node.a, other.a, depth + 1);
      node.b = choose(node.b, other.b, depth + 1);
      if (node.operation == Operation::select) node.c = choose(node.c, other.c, depth + 1);
      if (node.operation == Operation::function && node.c >= Functions::code<exp_tag>()) node.b = node.a;
    } else {
      node = {Operation::select, condition_, a, b};
    }
    return merged_[pair] = nodes_.insert(node);
  }

 private:
  static constexpr int most_depth = 1000;  ///< of the recursion

  NodeSet& nodes_;
  int condition_;
  int budget_;
  NodeSet pairs_;
  std::vector<int> merged_;
};

template <class T>
class Recording {
 public:
  Graph<T> graph;
  std::vector<int> outputs;  ///< the node of each component of dy; none if the function could not be recorded
  WhyDense why_not = WhyDense::no_entries;
  bool may_throw = false;

  template <int N, int P, class F>
  Recording(Int<N> /*states*/, Int<P> /*parameters*/, const F& f) : graph(N, P) {
    Recorder<T> recorder(graph);
    complete_ = walk<N, P>(f, recorder, why_not, [&](int word) { paths_.push_back(word); });
    if (recorder.missed) why_not = recorder.full ? WhyDense::size : WhyDense::threads;
    if (!complete_ || recorder.missed) return;
    std::span<const int> rest = paths_;
    outputs = merge(rest, N);
    may_throw = std::count(paths_.begin(), paths_.end(), throws) > 0;
  }

  /// Whether `f` would be recorded just like this. It allocates nothing.
  template <int N, int P, class F>
  bool describes(const F& f) const {
    Recorder<T> recorder(graph);
    WhyDense why = why_not;
    std::size_t read = 0;
    bool same = true;
    const bool complete = walk<N, P>(
        f, recorder, why, [&](int word) { same = same && read < paths_.size() && paths_[read++] == word; });
    return same && read == paths_.size() && complete == complete_ && why == why_not &&
           (!recorder.missed || outputs.empty());
  }

  std::size_t bytes() const {
    return graph.nodes.bytes() + (paths_.capacity() + outputs.capacity()) * sizeof(int);
  }

 private:
  /// `paths_` is the tree of decisions in prefix order. Any other word is a condition, which is followed by
  /// the subtree where it is false and that where it is true.
  static constexpr int returns = -1;  ///< followed by the outputs
  static constexpr int throws = -2;

  template <int N, int P, class F>
  static bool call(const F& f, Vec<Recorded<T>, N>& dy) {
    try {
      RecordedCall<T, N, P> arguments;
      arguments.make(f);
      dy = arguments.dy;
    } catch (...) {
      return false;
    }
    return true;
  }

  /// Gives `write` the words of the tree.
  template <int N, int P, class F, class Write>
  static bool walk(const F& f, Recorder<T>& recorder, WhyDense& why, Write write) {
    return PathWalker::walk(why, [&] {
      recorder.depth = recorder.repeats = 0;
      Vec<Recorded<T>, N> dy{};
      const bool returned = call<N, P>(f, dy);
      // The conditions up to the last that was true are those of the path before.
      int known = recorder.depth;
      while (known > 0 && recorder.decisions[known - 1] % 2 == 0) --known;
      for (int n = known; n < recorder.depth; ++n) write(recorder.decisions[n] / 2);
      write(returned ? returns : throws);
      for (int i = 0; returned && i < N; ++i) write(node_of(dy[i]));
    });
  }

  /// Takes a subtree from the front of `words`. A path that throws gives no value, so the other side serves.
  std::vector<int> merge(std::span<const int>& words, int states) {
    if (words.empty()) return {};
    const int head = words.front();
    const auto leaf = words.subspan(1, head == returns ? states : 0);
    words = words.subspan(1 + leaf.size());
    if (head < 0) return {leaf.begin(), leaf.end()};
    std::vector<int> otherwise = merge(words, states);
    std::vector<int> chosen = merge(words, states);
    if (chosen.empty()) return otherwise;
    PathMerger<T> merger(graph, head);
    for (std::size_t i = 0; i < otherwise.size(); ++i) chosen[i] = merger.choose(chosen[i], otherwise[i]);
    return chosen;
  }

  std::vector<int> paths_;
  bool complete_ = false;
};

}  // namespace odefuse::detail
