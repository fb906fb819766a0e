// Reorders the lists of a sparse LU for a processor that reads them at run time. In pivot order each
// operation tends to wait for the one before it, and no compiler is there to put other work between them.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "odefuse/linalg/symbolic.hpp"

namespace odefuse::detail {

/// Sorts `ops` by the earliest turn that each could take. An operation reads elements `first` and `second` of
/// an array of `size`, and changes element `target`. Every element sees its reads and changes in the same
/// order as before, so no result changes.
ODEFUSE_DETAIL_COLD inline void interleave(std::span<LuInstruction> ops, int size,
                                           int LuInstruction::* target) {
  std::vector<int> changed(size);
  std::vector<int> read(size);
  std::vector<int> turns;
  turns.reserve(ops.size());
  std::vector<int> place(ops.size() + 2);  // of each turn's first operation, once summed
  for (const LuInstruction& op : ops) {
    const int turn =
        1 + std::max({changed[op.*target], read[op.*target], changed[op.first], changed[op.second]});
    changed[op.*target] = turn;
    for (const int operand : {op.first, op.second}) read[operand] = std::max(read[operand], turn);
    turns.push_back(turn);
    ++place[turn + 1];
  }
  std::partial_sum(place.begin(), place.end(), place.begin());
  const std::vector<LuInstruction> before(ops.begin(), ops.end());
  for (std::size_t n = 0; n < ops.size(); ++n) ops[place[turns[n]]++] = before[n];
}

/// For all the lists of a matrix of `rows` rows.
ODEFUSE_DETAIL_COLD inline void interleave_lists(const SparseShape& shape, int rows, LuInstruction* ops) {
  const auto list = [&](int which) {
    return std::span(ops + shape.start[which], ops + shape.start[which + 1]);
  };
  interleave(list(LuPhase::factor), shape.entry_count, &LuInstruction::entry);
  interleave(list(LuPhase::lower), rows, &LuInstruction::first);
  interleave(list(LuPhase::upper), rows, &LuInstruction::first);
}

}  // namespace odefuse::detail
