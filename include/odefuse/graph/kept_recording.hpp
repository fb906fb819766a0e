// The cache of analyses.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "odefuse/graph/analysis.hpp"

namespace odefuse::detail {

/// Holds one leg's analysis, and redoes it when data behind the functor's pointers change.
template <class T, int N, int TeamSize = 1>
class KeptRecording {
  using Analysed = Analysis<T, (TeamSize > 1)>;

 public:
  KeptRecording(AnalysisRequest request, double max_program_cost)
      : request_(std::move(request)), max_program_cost_(max_program_cost) {}

  /// Records `f`, and analyses it unless this leg or a recent solve has met the same graph.
  template <int P, class F>
  const Analysed& update(const F& f) {
    if (!analysis_ || !analysis_->recording.template describes<N, P>(f)) analysis_ = find_or_make<P>(f);
    if (!analysis_->lu->ops.empty() &&
        std::count(retained_lists_.begin(), retained_lists_.end(), analysis_->lu) == 0)
      retained_lists_.push_back(analysis_->lu);
    return *analysis_;
  }

  /// After an `update`.
  bool has_graph() const { return !analysis_->recording.outputs.empty(); }

 private:
  using Shared = std::shared_ptr<const Analysed>;
  using Recent = std::array<Shared, AnalysisTuning::remembered>;

  template <int P, class F>
  ODEFUSE_DETAIL_COLD Shared find_or_make(const F& f) {
    static std::mutex mutex;
    static Recent by_method[2];
    Recent& recent = by_method[request_.iterates ? 1 : 0];
    std::unique_lock lock(mutex);
    const Recent candidates = recent;
    lock.unlock();
    for (const Shared& candidate : candidates) {
      if (candidate && candidate->request == request_ && candidate->recording.template describes<N, P>(f))
        return candidate;
    }
    Shared made = std::make_shared<const Analysed>(
        Recording<T>(Int<N>{}, Int<P>{}, f), request_, max_program_cost_,
        [&](const std::vector<GraphEntry>& entries) { return lists_for(entries, candidates[0]); });
    lock.lock();
    std::shift_right(recent.begin(), recent.end(), 1);
    return recent[0] = made;
  }

  /// New constants seldom change the pattern.
  std::shared_ptr<const LuLists> lists_for(const std::vector<GraphEntry>& entries,
                                           const Shared& recent) const {
    if (entries.empty()) return std::make_shared<const LuLists>();
    const auto pattern = std::make_unique<Pattern<N>>();
    for (const GraphEntry& entry : entries) pattern->row[entry.row].add(entry.column);
    const auto fits = [&](const LuLists& lists) {
      const auto known = lists.list(LuPhase::entries);
      return known.size() == entries.size() &&
             std::all_of(known.begin(), known.end(),
                         [&](const LuInstruction& op) { return pattern->row[op.first].has(op.second); });
    };
    for (const auto& lists : retained_lists_) {
      if (fits(*lists)) return lists;
    }
    return recent && fits(*recent->lu) ? recent->lu
                                       : std::make_shared<const LuLists>(*pattern, Int<TeamSize>{});
  }

  AnalysisRequest request_;
  double max_program_cost_;
  Shared analysis_;
  std::vector<std::shared_ptr<const LuLists>>
      retained_lists_;  ///< all that an inline solver may still point to
};

}  // namespace odefuse::detail
