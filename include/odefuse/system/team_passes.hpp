// The passes of a team's program; graph/passes.hpp makes them. In each, the members all do one kind of
// operation. In a pass of sums, each adds two terms to a sum of its own.
#pragma once

#include "odefuse/core/team_lists.hpp"
#include "odefuse/system/program.hpp"

namespace odefuse::detail {

/// coefficient a b
template <class T>
struct alignas(16) PassTerm {
  T coefficient = 0;
  std::uint32_t a = 0;
  std::uint32_t b = 0;
};

/// What a member does in a pass. Another operation than a sum has the operands `first.a`, `first.b` and
/// `second.a`, and a lookup reads the one column `second.b`.
template <class T>
struct PassItem {
  static constexpr int terms = 2;
  static constexpr int passes_together = 4;                           ///< of sums, in a group
  static constexpr int sums = static_cast<int>(Operation::bilinear);  ///< the kind of such a pass
  static constexpr int no_result = 0;  ///< for a sum that goes on in the next pass of sums

  PassTerm<T> first;
  PassTerm<T> second;
  int result = no_result;  ///< a slot, or ~(a place in a matrix)
};

/// Its slots are 1, p, y, a block for t and what depends on it, as many more such blocks as a step has stage
/// times, and then the rest. foresight.hpp fills those blocks.
template <class T>
struct TeamProgram {
  enum : std::uint8_t { of_p, of_t, of_stage_times, of_y, stages };
  enum : std::uint8_t { slot_of_one, slot_of_p };

  const GroupHead* heads = nullptr;
  // The members of the items are apart, so that a warp reads adjacent words.
  const PassTerm<T>* firsts = nullptr;
  const PassTerm<T>* seconds = nullptr;
  const int* results = nullptr;
  const TableRead* tables = nullptr;
  int start[stages] = {};        ///< among the heads
  GroupHead first_head[stages];  ///< a copy, which spares a load
  int slot_of_t = 0;
  int time_slots = 0;    ///< in a block, which begins with t
  int slot_count = 0;    ///< 0 if there is no program
  int outputs = 0;       ///< those that it writes; the others are zero
  int first_output = 0;  ///< the slot at which a vector of them begins
  TeamPlace slots = {};

  ODEFUSE_DETAIL_INLINE bool has_slots() const { return slot_count > 0; }
};

template <class X>
ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN X function_of(int code, X a, X b) {
  X result = a;
  compute_function(code, a, b, result);
  return result;
}

template <class X>
ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN X column_of(const TableRead* source, int column, X member,
                                                           X x) {
  X result;
  const auto read = [&](const TableRead& table) {
    read_columns(table, member, x, column, column + 1,
                 [only = &result](int /*column*/) -> X& { return *only; });
  };
  const TableRead table = *source;
  // The usual lookup is much shorter once the compiler knows its shape.
  const TableRead cubic{table.block, table.members,     cubic_terms,           table.columns, 1,
                        0,           sizeof(RealOf<X>), LookupKind::polynomial};
  if (derivatives_of<X> == 0 && table == cubic) {
    read(cubic);
  } else {
    read(table);
  }
  return result;
}

/// An operation that is no sum. The commonest take no call.
template <class X, class T>
ODEFUSE_DETAIL_INLINE X operate(const GroupHead& head, const PassItem<T>& item, const X* slots,
                                const TableRead* tables) {
  const auto operation = static_cast<Operation>(head.kind);
  const X a = slots[item.first.a];
  const X b = slots[item.first.b];
  if (operation == Operation::function) {
    constexpr int of_exp = Functions::code<exp_tag>();
    return head.detail == of_exp ? compute<exp_tag>(a) : function_of(head.detail, a, b);
  }
  if (operation == Operation::lookup)
    return column_of(tables + head.detail, static_cast<int>(item.second.b), b, a);
  if (operation == Operation::select) return select(a == 0, slots[item.second.a], b);
  X result;
  visit_quotient_or_comparison<X>(operation, [&](auto function) { result = function(a, b); });
  return result;
}

/// Runs a stage. The members must have met since they wrote its inputs. `matrix`
/// is `Nothing` if all results go to slots.
template <class Team, class X, class T, class Matrix = Nothing>
ODEFUSE_DETAIL_INLINE void run_passes_here(const TeamProgram<T>& program, int stage, X* slots,
                                           [[maybe_unused]] Matrix matrix = {}) {
  using Item = PassItem<T>;
  const auto read = [firsts = program.firsts, seconds = program.seconds, results = program.results](int n) {
    return Item{read_listed(firsts + n), read_listed(seconds + n), results[n]};
  };
  const auto store = [&](const Item& item, const X& x) {
    if (item.result > 0) slots[item.result] = x;
    if constexpr (!std::is_same_v<Matrix, Nothing>) {
      if (item.result < 0) matrix[~item.result] = x;
    }
  };
  X sum = T(0);
  const auto add = [&](const Item& item) {
    sum += item.first.coefficient * slots[item.first.a] * slots[item.first.b];
    sum += item.second.coefficient * slots[item.second.a] * slots[item.second.b];
    store(item, sum);
    assign_where(item.result != Item::no_result, sum, X(T(0)));
  };
  each_group(program.first_head[stage], program.heads + program.start[stage] + 1, [&](const GroupHead& head) {
    if (head.kind == Item::sums) return take_rows<Team, Item::passes_together>(head, read, add);
    take_rows<Team, 1>(head, read, [&](const Item& item) {
      if (item.result != Item::no_result) store(item, operate(head, item, slots, program.tables));
    });
  });
}

/// The same in one copy of the code, for what runs seldom or has derivatives.
template <class Team, class X, class T, class Matrix = Nothing>
ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void run_passes(const TeamProgram<T>& program, int stage,
                                                               X* slots, Matrix matrix = {}) {
  run_passes_here<Team>(program, stage, slots, matrix);
}

}  // namespace odefuse::detail
