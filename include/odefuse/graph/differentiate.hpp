// Derivatives of a graph, at about the cost of their nonzeros, by vertex elimination (Griewank and Walther
// 2008, Evaluating Derivatives, 9.3). Each edge carries a local partial derivative, as further nodes.
// Removing a vertex joins its predecessors to its successors, and the edges that remain are the entries.
#pragma once

#include <functional>
#include <queue>
#include <vector>

#include "odefuse/graph/partials.hpp"

namespace odefuse::detail {

/// A nonzero derivative of an output.
struct GraphEntry {
  int row;
  int column;
  int node;
};

template <class T>
class VertexElimination {
 public:
  /// Enters in `graph` `sign` times the derivatives of `outputs` by the `count` nodes from `first`.
  VertexElimination(Graph<T>& graph, const std::vector<int>& outputs, int first, int count, T sign)
      : recorder_(graph), vertices_(count), inputs_(count) {
    link(graph, outputs, first, sign);
    absorb_trees();
    eliminate_cheapest_first();
    for (int row = 0; row < std::ssize(outputs); ++row) {
      for (const Edge& edge : vertices_[first_output_ + row].in)
        entries.push_back({row, edge.from, node_of(edge.partial.value())});
    }
  }

  /// False if the graph would have grown too large.
  bool complete() const { return !recorder_.missed; }

  std::vector<GraphEntry> entries;

 private:
  struct Edge {
    int from;
    Partial<T> partial;
  };

  struct Vertex {
    std::vector<Edge> in;
    std::vector<int> out;  ///< with those that have since been removed
    int successors = 0;
    int place = -1;  ///< among the edges into the vertex that is being changed
    bool removed = false;
  };

  bool inner(int v) const { return v >= inputs_ && v < first_output_; }

  /// A node with one predecessor is no vertex, but an edge from that one.
  void link(const Graph<T>& graph, const std::vector<int>& outputs, int first, T sign) {
    const std::vector<char> needed = graph.ancestors(outputs);
    std::vector<Edge> source(needed.size(), Edge{-1, {}});
    for (int v = 0; v < inputs_; ++v) source[first + v].from = v;
    const auto varying = [&](int id) { return source[id].from >= 0; };
    std::vector<Edge> in;
    const auto join = [&](int operand, const Partial<T>& partial) {
      const Edge edge{source[operand].from, partial * source[operand].partial};
      if (!in.empty() && in[0].from == edge.from) {
        in[0].partial = in[0].partial + edge.partial;
      } else {
        in.push_back(edge);
      }
    };
    const auto add_vertex = [&] {
      for (const Edge& edge : in) ++vertices_[edge.from].successors;
      vertices_.emplace_back().in = in;
      return static_cast<int>(vertices_.size()) - 1;
    };
    for (int id = graph.zero + 1; id < std::ssize(needed); ++id) {
      if (needed[id] == 0) continue;
      in.clear();
      each_partial(graph, id, varying, join);
      if (!in.empty()) source[id] = in.size() == 1 ? in[0] : Edge{add_vertex(), {}};
    }
    first_output_ = static_cast<int>(vertices_.size());
    for (const int output : outputs) {
      in.clear();
      if (varying(output)) join(output, {sign});
      add_vertex();
    }
  }

  /// Adds to the edges `in`, whose predecessors know their places. Returns whether the edge is new.
  bool accumulate(std::vector<Edge>& in, const Edge& edge) {
    int& place = vertices_[edge.from].place;
    if (place >= 0) {
      in[place].partial = in[place].partial + edge.partial;
      return false;
    }
    place = static_cast<int>(in.size());
    in.push_back(edge);
    return true;
  }

  /// Removes the vertices with one successor, from the top down, so that a long sum takes linear time.
  void absorb_trees() {
    std::vector<Edge> pending;
    for (int v = static_cast<int>(vertices_.size()) - 1; v >= inputs_; --v) {
      Vertex& vertex = vertices_[v];
      if (vertex.removed) continue;
      pending.assign(vertex.in.begin(), vertex.in.end());
      vertex.in.clear();
      while (!pending.empty()) {
        const Edge edge = pending.back();
        pending.pop_back();
        Vertex& from = vertices_[edge.from];
        if (inner(edge.from) && from.successors == 1 && from.place < 0) {
          from.removed = true;
          for (const Edge& below : from.in) pending.push_back({below.from, edge.partial * below.partial});
        } else if (accumulate(vertex.in, edge)) {
          from.out.push_back(v);
        } else {
          --from.successors;
        }
      }
      for (const Edge& edge : vertex.in) vertices_[edge.from].place = -1;
    }
  }

  /// The cost is the growth in edges, which keeps shared sums such as a density factored until the end.
  void eliminate_cheapest_first() {
    const auto cost = [&](int v) {
      return (std::ssize(vertices_[v].in) - 1) * (vertices_[v].successors - 1);
    };
    using Candidate = std::pair<std::ptrdiff_t, int>;
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
    for (int v = inputs_; v < first_output_; ++v) {
      if (!vertices_[v].removed) queue.emplace(cost(v), v);
    }
    while (!queue.empty() && complete()) {
      const auto [listed, v] = queue.top();
      queue.pop();
      if (cost(v) > listed) {
        queue.emplace(cost(v), v);
      } else {
        eliminate(v);
      }
    }
  }

  void eliminate(int v) {
    Vertex& vertex = vertices_[v];
    vertex.removed = true;
    for (const int w : vertex.out) {
      if (vertices_[w].removed) continue;
      std::vector<Edge>& in = vertices_[w].in;
      const auto direct =
          std::find_if(in.begin(), in.end(), [&](const Edge& edge) { return edge.from == v; });
      const Partial<T> partial = std::exchange(*direct, in.back()).partial;
      in.pop_back();
      for (int n = 0; n < std::ssize(in); ++n) vertices_[in[n].from].place = n;
      for (const Edge& below : vertex.in) {
        if (!accumulate(in, {below.from, partial * below.partial})) continue;
        vertices_[below.from].out.push_back(w);
        ++vertices_[below.from].successors;
      }
      for (const Edge& edge : in) vertices_[edge.from].place = -1;
    }
    for (const Edge& below : vertex.in) --vertices_[below.from].successors;
  }

  Recorder<T> recorder_;
  std::vector<Vertex> vertices_;  ///< the inputs, the inner ones, and the outputs
  int inputs_;
  int first_output_ = 0;
};

}  // namespace odefuse::detail
