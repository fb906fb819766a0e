// Stands on the host for a functor that a GPU has recorded: it repeats the operations on that tape. So the
// host walks, merges and analyses the paths as for any other function.
#pragma once

#include <algorithm>
#include <array>
#include <exception>
#include <functional>
#include <map>
#include <vector>

#include "odefuse/graph/recorded.hpp"

namespace odefuse::detail {

template <class T>
class Replay {
  using X = Recorded<T>;

 public:
  /// Has the GPU record what follows a path, into the vector.
  using Fetch = std::function<TapeSegment(const TapePath&, std::vector<TapeEntry>&)>;

  explicit Replay(Fetch fetch) : fetch_(std::move(fetch)) {}

  template <int N, int P>
  void operator()(X t, const Vec<X, N>& y, const Vec<X, P>& p, Vec<X, N>& dy) const {
    numbers_.assign({X(1), t});
    for (int i = 0; i < P; ++i) numbers_.push_back(p[i]);
    numbers_.insert(numbers_.end(), y.begin(), y.end());
    follow_path(dy.data());
  }

  bool branches() const {
    const Fetched* first = fetch({});
    return first != nullptr && first->segment.end == TapeSegment::End::decides;
  }

  /// For a function in which the host has found no loop that counts up to an argument.
  void rule_out_loops() { may_loop_ = false; }

  /// The paths that were followed to their ends. It throws what the GPU's runtime has thrown meanwhile.
  std::vector<KnownPath> known_paths() const {
    if (error_) std::rethrow_exception(error_);
    std::vector<KnownPath> paths;
    paths.reserve(ends_.size());
    for (const auto& [key, digest] : ends_) paths.push_back({{key.first, key.second}, digest});
    return paths;
  }

  /// Whether a decision was not tried both ways, as its condition was that of an earlier one. That may be so
  /// only while two constants are equal.
  bool paths_depend_on_constants() const { return repeated_; }

 private:
  struct Fetched {
    std::uint64_t ways;
    TapeSegment segment;
    std::vector<TapeEntry> entries;
  };

  ODEFUSE_DETAIL_HOST_NOINLINE void follow_path(X* dy) const {
    Recorder<T>& recorder = *Recorder<T>::current();
    Node last{Operation::input};
    for (TapePath path{};; ++path.depth) {
      const Fetched* fetched = fetch(path);
      if (fetched == nullptr) return give_up_recording(WhyDense::size);
      for (const TapeEntry& entry : fetched->entries) numbers_.push_back(repeat(entry, dy));
      const TapeSegment& segment = fetched->segment;
      if (segment.end == TapeSegment::End::gives_up) return give_up_recording(segment.why);
      if (segment.end == TapeSegment::End::returns) {
        ends_[{path.ways, path.depth}] = segment.digest;
        repeated_ = repeated_ || recorder.repeats > 0;
        return;
      }
      const int condition = node_of(numbers_[segment.condition]);
      const Node node = recorder.graph().nodes[condition];
      if (may_loop_ && counts(recorder.graph(), last, node)) return give_up_recording(WhyDense::integer);
      if (path.depth == TapePath::max_depth) return give_up_recording(WhyDense::branches);
      const bool taken = recorder.decide(condition, nullptr, not_a_number<double>);
      if (PathWalker::current().guessing()) return give_up_recording(WhyDense::branches);
      path.ways |= std::uint64_t{taken} << path.depth;
      last = taken ? node : Node{Operation::input};
    }
  }

  /// Whether `i < x` has been followed by `i + 1 < x`, or `x < i` by `x < i - 1`, as in a loop. A tape does
  /// not say where in the code a decision is made.
  static bool counts(const Graph<T>& graph, const Node& last, const Node& next) {
    const auto steps = [&](int from, int to) {
      return graph.is_constant(from) && graph.is_constant(to) && graph.value(to) - graph.value(from) == 1;
    };
    return last.operation == next.operation &&
           (next.operation == Operation::less || next.operation == Operation::less_equal) &&
           ((last.b == next.b && steps(last.a, next.a)) || (last.a == next.a && steps(next.b, last.b)));
  }

  /// Paths are walked depth first, so only the segments of the last one are kept. Null after an error.
  const Fetched* fetch(const TapePath& path) const {
    if (error_) return nullptr;
    const auto depth = static_cast<std::size_t>(path.depth);
    if (depth < fetched_.size() && fetched_[depth].ways == path.ways) return &fetched_[depth];
    try {
      fetched_.resize(depth + 1);
      fetched_[depth].ways = path.ways;
      fetched_[depth].segment = fetch_(path, fetched_[depth].entries);
      return &fetched_[depth];
    } catch (...) {
      error_ = std::current_exception();
      return nullptr;
    }
  }

  X repeat(const TapeEntry& entry, X*& dy) const {
    using enum Operation;
    if (entry.kind == TapeEntry::output) return *dy++ = numbers_[entry.a];
    if (entry.kind == TapeEntry::table) {
      std::shift_left(std::begin(table_), std::end(table_), 3);
      std::ranges::copy(std::array{entry.a, entry.b, entry.c}, std::end(table_) - 3);
      return 0;
    }
    const auto operation = static_cast<Operation>(entry.kind);
    if (operation == constant) return Graph<T>::value(Node{constant, entry.a, entry.b});
    const X a = numbers_[entry.a];
    if (operation == lookup) {
      member_ = numbers_[entry.b];
      return a;
    }
    if (operation == column) {
      TableRead table;
      std::memcpy(&table, table_, sizeof table);
      return record_column(table, member_, a, entry.b);
    }
    const X b = numbers_[entry.b];
    switch (operation) {
      case add:
        return a + b;
      case subtract:
        return a - b;
      case multiply:
        return a * b;
      case divide:
        return a / b;
      case select:
        return record_select(a, b, numbers_[entry.c]);
      default:
        return record_node<T>([&] { return Node{operation, node_of(a), node_of(b), entry.c}; });
    }
  }

  Fetch fetch_;
  bool may_loop_ = true;
  // A functor is called as const.
  mutable std::vector<Fetched> fetched_;  ///< by depth
  mutable std::vector<X> numbers_;        ///< by entry
  mutable int table_[3 * TapeEntry::table_entries] = {};
  mutable X member_;  ///< of the last lookup
  mutable std::map<std::pair<std::uint64_t, int>, TapeDigest> ends_;
  mutable bool repeated_ = false;
  mutable std::exception_ptr error_;
};

}  // namespace odefuse::detail
