// Makes the programs of adjoint/pullback.hpp, by the reverse mode on a recorded graph (Griewank and Walther
// 2008, Evaluating Derivatives, 3.2). Each derivative is a further node.
#pragma once

#include <optional>
#include <vector>

#include "odefuse/adjoint/pullback.hpp"
#include "odefuse/graph/differentiate.hpp"
#include "odefuse/graph/fold_elements.hpp"
#include "odefuse/graph/passes.hpp"
#include "odefuse/graph/product_lists.hpp"
#include "odefuse/graph/recording.hpp"
#include "odefuse/host/errors.hpp"

namespace odefuse::detail {

/// A table by whose entries the loss is differentiated.
struct TrackedBlock {
  const void* host;
  const char* device;
  OrderedSum* sums;
  bool read = false;  ///< by any right-hand side
};

/// What a `Pullback` points to.
template <class T, class Team>
struct PullbackLists {
  ListsOf<T, is_team<Team>> program;
  std::vector<TableRead> tables;
  std::vector<LookupSite> sites;
  std::vector<OrderedSum*> fixed_sums;
  int first_fixed_output = 0;
  int fixed_outputs = 0;
  ProductLists products;
  int output_count = 0;
  int pending_count = 0;

  /// `place(list)` says where the backend reads a list.
  template <class Place>
  Pullback<T, Team> view(Place place) const {
    return {program.view(place(tables), place),
            place(sites),
            static_cast<int>(sites.size()),
            {place(fixed_sums), static_cast<int>(fixed_sums.size()), first_fixed_output, fixed_outputs},
            products.view(place),
            output_count,
            pending_count};
  }
};

/// Each makes one program, as the number of inputs differs between them.
template <class T, class Team>
class Transposer {
  using X = Recorded<T>;

 public:
  using Lists = PullbackLists<T, Team>;

  /// `stages` is that of the method for `curvature`, and otherwise 0. The product by p goes to
  /// `by_parameters`.
  Transposer(const Recording<T>& recording, int stages, Target by_parameters, bool on_cpu,
             std::vector<TrackedBlock>& tracked)
      : inputs_{static_cast<int>(recording.outputs.size())},
        graph_(stages == 0 ? inputs_.direction(0) : inputs_.cotangent(stages),
               recording.graph.first_state - Program<T>::slot_of_p),
        stages_(stages),
        by_parameters_(by_parameters),
        on_cpu_(on_cpu),
        tracked_(tracked),
        recorder_(graph_) {
    const Graph<T>& given = recording.graph;
    std::vector<int> renamed(given.nodes.size());
    for (int id = 0; id < given.nodes.size(); ++id)
      renamed[id] = graph_.nodes.insert(given.nodes[id].renamed(renamed));
    graph_.tables = given.tables;
    for (const int output : recording.outputs) outputs_.push_back(renamed[output]);
  }

  /// mu^T df/dp and, if `by_state`, mu^T df/dy. A team can foresee so many `stage_times`.
  Lists product(bool by_state, int stage_times = 0) {
    return compile(sweep(cotangents(0), by_state, false), by_state, stage_times);
  }

  /// The derivatives of the sum over the stages of mu^T (df/dy k + df/dt tau).
  Lists curvature() {
    const std::optional<std::vector<Seed>> by_entries = seed_entries();
    return compile(sweep(by_entries ? *by_entries : seed_products(), true, false), true, 0);
  }

 private:
  using Derivatives = std::vector<std::optional<Partial<T>>>;
  /// The operations that a stage adds to `seed_products`, for each of f.
  static constexpr int product_cost = 3;

  struct Seed {
    int node;
    Partial<T> cotangent;
  };

  X input(int number) const { return X::at(graph_.first_state + number); }

  std::vector<Seed> cotangents(int stage) const {
    std::vector<Seed> seeds(inputs_.states);
    for (int i = 0; i < inputs_.states; ++i)
      seeds[i] = {outputs_[i], Partial<T>::of(input(inputs_.cotangent(stage) + i))};
    return seeds;
  }

  /// The sum is that of J[i][j] W[i][j], where W is the sum of the outer products of mu and k. So one sweep
  /// back through the Jacobian serves all stages. Returns nothing if `seed_products` costs less, as when a
  /// short f has a dense Jacobian.
  std::optional<std::vector<Seed>> seed_entries() {
    const Graph<T> before = graph_;
    const VertexElimination<T> by_state(graph_, outputs_, graph_.first_state, inputs_.states, 1);
    const VertexElimination<T> by_time(graph_, outputs_, Graph<T>::time, 1, 1);
    const auto operations = [](const Graph<T>& graph) -> std::int64_t {
      return graph.nodes.size() - graph.zero;
    };
    const std::int64_t cost = operations(graph_) + stages_ * std::ssize(by_state.entries);
    if (!by_state.complete() || !by_time.complete() || cost > operations(before) * product_cost * stages_) {
      graph_ = before;
      return std::nullopt;
    }
    std::vector<Seed> seeds;
    const auto seed = [&](const GraphEntry& entry, int column) {
      X weight = 0;
      for (int s = 0; s < stages_; ++s) {
        const X term = input(inputs_.cotangent(s) + entry.row) * input(inputs_.direction(s) + column);
        weight = s == 0 ? term : weight + term;
      }
      seeds.push_back({entry.node, Partial<T>::of(weight)});
    };
    for (const GraphEntry& entry : by_state.entries) seed(entry, entry.column);
    for (const GraphEntry& entry : by_time.entries) seed(entry, inputs_.states);
    return seeds;
  }

  /// Seeds mu^T df/dy with k, and mu^T df/dt with tau.
  std::vector<Seed> seed_products() {
    std::vector<Seed> seeds;
    for (int s = 0; s < stages_; ++s) {
      const Derivatives first = sweep(cotangents(s), true, true);
      for (int i = 0; i <= inputs_.states; ++i) {
        if (const auto& derivative = first[i < inputs_.states ? graph_.first_state + i : Graph<T>::time])
          seeds.push_back({node_of(derivative->value()), Partial<T>::of(input(inputs_.direction(s) + i))});
      }
    }
    return seeds;
  }

  /// The table of a lookup, if that is tracked.
  TrackedBlock* tracked_by(const Node& lookup) const {
    const TableRead& table = graph_.tables[lookup.c];
    for (TrackedBlock& block : tracked_) {
      if (table.block == block.host || table.block == block.device) {
        block.read = true;
        return table.kind == LookupKind::search ? nullptr : &block;
      }
    }
    return nullptr;
  }

  /// Calls `body(node, lookup, sums)` for the reads of tracked tables that are `fixed`, or for the others.
  void each_tracked_read(const Derivatives& derivatives, bool fixed, auto body) const {
    for (int id = graph_.zero + 1; id < std::ssize(derivatives); ++id) {
      const Node lookup = graph_.nodes[id];
      const TrackedBlock* block = lookup.operation == Operation::lookup ? tracked_by(lookup) : nullptr;
      if (block != nullptr && is_fixed_read(graph_, lookup) == fixed) body(id, lookup, block->sums);
    }
  }

  /// Null if it is zero.
  const Partial<T>* by_column(const Derivatives& derivatives, int lookup, int column) const {
    const int id = graph_.nodes.find({Operation::column, lookup, column});
    return id >= 0 && id < std::ssize(derivatives) && derivatives[id] ? &*derivatives[id] : nullptr;
  }

  /// The derivative of the sum of the seeds by each node that depends on p, a tracked table, or the inputs
  /// named.
  Derivatives sweep(const std::vector<Seed>& seeds, bool by_state, bool by_time) {
    const int size = graph_.nodes.size();
    std::vector<char> varying(size);
    varying[Graph<T>::time] = by_time ? 1 : 0;
    for (int id = Program<T>::slot_of_p; id < graph_.first_state + (by_state ? inputs_.states : 0); ++id)
      varying[id] = 1;
    for (int id = graph_.zero + 1; id < size; ++id) {
      const Node& node = graph_.nodes[id];
      bool varies = node.operation == Operation::lookup && tracked_by(node) != nullptr;
      for (int k = 0; k < node.operand_count(); ++k) varies = varies || varying[node.operand(k)] != 0;
      varying[id] = varies ? 1 : 0;
    }
    Derivatives derivatives(size);
    const auto add = [&](int id, const Partial<T>& term) {
      std::optional<Partial<T>>& sum = derivatives[id];
      sum = sum ? *sum + term : term;
    };
    for (const Seed& seed : seeds) {
      if (varying[seed.node] != 0) add(seed.node, seed.cotangent);
    }
    for (int id = size - 1; id > graph_.zero; --id) {
      if (const std::optional<Partial<T>> own = derivatives[id]) {
        each_partial(
            graph_, id, [&](int operand) { return varying[operand] != 0; },
            [&](int operand, const Partial<T>& partial) { add(operand, partial * *own); });
      }
    }
    return derivatives;
  }

  /// The derivatives by p and by the elements that are read at constant indices.
  void enter_constants(const Derivatives& derivatives, Lists& lists, std::vector<ProgramOutput>& outputs) {
    const int parameters = graph_.first_state - Program<T>::slot_of_p;
    std::vector<std::pair<Partial<T>, int>> by_parameters;
    for (int j = 0; j < parameters; ++j) {
      if (const auto& derivative = derivatives[Program<T>::slot_of_p + j])
        by_parameters.emplace_back(*derivative, j);
    }
    std::vector<std::pair<Partial<T>, OrderedSum*>> by_elements;
    each_tracked_read(derivatives, true, [&](int id, const Node& lookup, OrderedSum* sums) {
      for (int c = 0; c < graph_.tables[lookup.c].columns; ++c) {
        if (const Partial<T>* derivative = by_column(derivatives, id, c))
          by_elements.emplace_back(*derivative, sums + fixed_element(graph_, lookup) + c);
      }
    });
    const bool totals = by_parameters_ == Target::total;
    ProductFinder<T> products;
    if (on_cpu_ && totals) {
      for (const auto& each : by_parameters) products.show(each.first);
      for (const auto& each : by_elements) products.show(each.first);
    }
    for (const auto& [derivative, j] : by_parameters) {
      if (products.suits(derivative)) {
        products.take(derivative, false, j);
      } else {
        outputs.push_back({node_of(derivative.value()), totals ? j : inputs_.states + j, by_parameters_});
      }
    }
    if (!totals) lists.output_count += parameters;
    lists.first_fixed_output = lists.output_count;
    std::ranges::partition(by_elements, [&](const auto& each) { return !products.suits(each.first); });
    for (const auto& [derivative, sum] : by_elements) {
      if (products.suits(derivative)) {
        products.take(derivative, true, lists.pending_count);
      } else {
        outputs.push_back({node_of(derivative.value()), lists.output_count++});
        ++lists.fixed_outputs;
      }
      lists.fixed_sums.push_back(sum);
      ++lists.pending_count;
    }
    lists.products = products.finish();
    lists.products.first_output = lists.output_count;
    for (const int factor : lists.products.factors) outputs.push_back({factor, lists.output_count++});
  }

  void enter_sites(const Derivatives& derivatives, Lists& lists, std::vector<ProgramOutput>& outputs) {
    each_tracked_read(derivatives, false, [&](int id, const Node& lookup, OrderedSum* sums) {
      const LookupSite site{graph_.tables[lookup.c], lists.output_count, lists.pending_count, sums};
      const std::size_t before = outputs.size();
      for (int c = 0; c < site.table.columns; ++c) {
        if (const Partial<T>* derivative = by_column(derivatives, id, c))
          outputs.push_back({node_of(derivative->value()), site.first_output + 2 + c});
      }
      if (outputs.size() == before) return;
      outputs.insert(outputs.end(), {{lookup.a, site.first_output}, {lookup.b, site.first_output + 1}});
      lists.sites.push_back(site);
      lists.output_count += 2 + site.table.columns;
      lists.pending_count += site.table.columns * site.terms();
    });
  }

  Lists compile(const Derivatives& derivatives, bool by_state, int stage_times) {
    Lists lists;
    std::vector<ProgramOutput> outputs;
    // Outputs that no program writes stay zero.
    for (int i = 0; by_state && i < inputs_.states; ++i) {
      if (const auto& derivative = derivatives[graph_.first_state + i])
        outputs.push_back({node_of(derivative->value()), i});
    }
    lists.output_count = inputs_.states;
    enter_constants(derivatives, lists, outputs);
    enter_sites(derivatives, lists, outputs);
    if (on_cpu_ && !graph_.tables.empty()) fold_elements(graph_, outputs);
    if (recorder_.missed)
      throw_invalid_argument(
          "the right-hand side and its derivatives take more than four million operations");
    lists.program = compile_program<is_team<Team>>(graph_, outputs, true, Team::size, stage_times);
    lists.tables = graph_.tables;
    return lists;
  }

  PullbackInputs inputs_;
  Graph<T> graph_;
  int stages_;
  Target by_parameters_;
  bool on_cpu_;
  std::vector<TrackedBlock>& tracked_;
  Recorder<T> recorder_;
  std::vector<int> outputs_;
};

}  // namespace odefuse::detail
