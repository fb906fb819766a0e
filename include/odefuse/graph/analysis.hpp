// What a stiff leg makes of its right-hand side: a recording, the lists of its LU, and programs.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "odefuse/graph/compile.hpp"
#include "odefuse/graph/differentiate.hpp"
#include "odefuse/graph/recording.hpp"
#include "odefuse/host/lu_lists.hpp"
#include "odefuse/system/recorded_plan.hpp"

namespace odefuse::detail {

struct AnalysisTuning {
  static constexpr double calls_per_stage_time = 2;  ///< of a method that iterates
  /// The cost of a program for f, over that of the functor. On a GPU slots are in global memory, where the
  /// functor has registers; that value is an estimate.
  static constexpr double max_program_cost = 0.7;
  static constexpr double max_program_cost_on_gpu = 0.35;
  static constexpr int remembered = 4;  ///< analyses of one type of functor, for each family of stiff methods
};

/// What a leg needs of an analysis.
struct AnalysisRequest {
  bool iterates;                 ///< whether the method calls f several times at one t
  std::vector<int> mass_places;  ///< row N + column, for entries that the LU must have beside the Jacobian's

  bool operator==(const AnalysisRequest&) const = default;
};

template <class T>
class Analysis {
 public:
  Recording<T> recording;
  AnalysisRequest request;
  std::shared_ptr<const LuLists> lu;

  /// `lists_for(entries)` gives the lists of an LU.
  template <class ListsFor>
  Analysis(Recording<T> recorded, AnalysisRequest wanted, double max_program_cost, ListsFor lists_for)
      : recording(std::move(recorded)), request(std::move(wanted)), why_dense_(recording.why_not) {
    std::vector<GraphEntry> entries;
    if (!recording.outputs.empty()) entries = differentiate();
    if (!entries.empty()) add_mass_places(entries);
    lu = lists_for(entries);
    if (entries.empty()) return;
    compile_jacobian(entries);
    if (!recording.may_throw) compile_values(request.iterates, max_program_cost);
  }

  /// `lists` are those of `lu`, and `place(list)` says where the backend reads any other.
  template <int Stride, class Place>
  RecordedPlan<T, Stride> plan(ListedPlan lists, Place place) const {
    const TableRead* tables = place(recording.graph.tables);
    const Program<T> values = values_.view(tables, place);
    lists.why_dense = why_dense_;
    return {lists,
            values,
            values_suit_duals_ ? values : Program<T>{},
            jacobian_.view(tables, place),
            rate_.view(tables, place),
            !recording.graph.tables.empty()};
  }

  std::size_t bytes() const {
    return recording.bytes() + values_.bytes() + jacobian_.bytes() + rate_.bytes() +
           lu->ops.capacity() * sizeof(LuInstruction) + lu->sums.capacity() * sizeof(int);
  }

 private:
  int states() const { return static_cast<int>(recording.outputs.size()); }

  /// Makes the program for df/dt, and returns the entries of -df/dy.
  std::vector<GraphEntry> differentiate() {
    Graph<T>& graph = recording.graph;
    const VertexElimination<T> by_time(graph, recording.outputs, Graph<T>::time, 1, 1);
    VertexElimination<T> by_state(graph, recording.outputs, graph.first_state, states(), -1);
    why_dense_ = WhyDense::size;
    if (!by_time.complete() || !by_state.complete()) return {};
    why_dense_ = WhyDense::no_entries;
    if (by_state.entries.empty()) return {};
    why_dense_ = WhyDense::fill;
    std::vector<ProgramOutput> outputs;
    outputs.reserve(by_time.entries.size());
    for (const GraphEntry& entry : by_time.entries) outputs.push_back({entry.node, entry.row});
    rate_ = ProgramCompiler<T>(graph, outputs).lists;
    if (!rate_.suits_duals()) rate_ = {};
    return std::move(by_state.entries);
  }

  void add_mass_places(std::vector<GraphEntry>& entries) const {
    if (request.mass_places.empty()) return;
    std::vector<char> taken(static_cast<std::size_t>(states()) * states());
    for (const GraphEntry& entry : entries) taken[entry.row * states() + entry.column] = 1;
    for (const int place : request.mass_places) {
      if (taken[place] == 0) entries.push_back({place / states(), place % states(), recording.graph.zero});
    }
  }

  /// The entries of a sparse matrix that only fill in are written too, which spares clearing it.
  void compile_jacobian(std::vector<GraphEntry>& entries) {
    std::vector<ProgramOutput> outputs(lu->shape.entry_count);
    for (int place = 0; place < std::ssize(outputs); ++place) outputs[place] = {recording.graph.zero, place};
    std::sort(entries.begin(), entries.end(), [](const GraphEntry& a, const GraphEntry& b) {
      return std::pair(a.row, a.column) < std::pair(b.row, b.column);
    });
    for (std::size_t n = 0; n < entries.size(); ++n) {
      if (lu->ops.empty()) {
        outputs.push_back({entries[n].node, entries[n].row * states() + entries[n].column});
      } else {
        outputs[lu->list(LuPhase::entries)[n].entry].node = entries[n].node;
      }
    }
    jacobian_ = ProgramCompiler<T>(recording.graph, outputs).lists;
  }

  /// Interprets f from a program only if caching its terms in p and t outweighs the cost of interpreting.
  void compile_values(bool iterates, double max_program_cost) {
    const Graph<T>& graph = recording.graph;
    const std::vector<char> needed = graph.ancestors(recording.outputs);
    double compiled = 0;
    for (int id = 0; id < graph.nodes.size(); ++id) {
      if (needed[id] != 0 && graph.nodes[id].operand_count() > 0)
        compiled += ProgramTuning::cost(graph.nodes[id].operation);
    }
    std::vector<ProgramOutput> outputs(states());
    for (int i = 0; i < states(); ++i) outputs[i] = {recording.outputs[i], i};
    ProgramLists<T> lists = ProgramCompiler<T>(graph, outputs).lists;
    const auto cost = [&](int stage) { return static_cast<double>(lists.stage[stage].cost); };
    const double listed = graph.zero * ProgramTuning::listed_cost + cost(Program<T>::of_y) +
                          cost(Program<T>::of_t) / (iterates ? AnalysisTuning::calls_per_stage_time : 1);
    if (listed < max_program_cost * compiled) values_ = std::move(lists);
    values_suit_duals_ = values_.suits_duals();
  }

  WhyDense why_dense_;
  bool values_suit_duals_ = false;
  ProgramLists<T> values_;
  ProgramLists<T> jacobian_;
  ProgramLists<T> rate_;
};

}  // namespace odefuse::detail
