// Runs a list of operations that was made from the recorded graph of a right-hand side; see
// graph/compile.hpp. Its numbers are in slots: 1, t, p, y and then the rest. What depends on p alone, or on t
// and p, stays in its slots from call to call, and is computed again only when those change.
#pragma once

#include <cstdint>
#include <cstring>

#include "odefuse/linalg/sparse_lu.hpp"
#include "odefuse/system/table_view.hpp"

namespace odefuse::detail {

enum class Operation : std::uint8_t {
  constant,
  input,
  add,
  subtract,
  multiply,
  column,  ///< of a lookup
  // The others occur in a program, too. A comparison gives 1 or 0.
  divide,
  less,
  less_equal,
  equal,
  select,
  function,
  lookup,
  linear,    ///< a sum of terms c a
  bilinear,  ///< a sum of terms (c a) b
};

template <class... Tags>
struct FunctionList {
  template <class Tag>
  ODEFUSE_HD static constexpr int code() {
    int position = 0;
    (void)((std::is_same_v<Tag, Tags> || (++position, false)) || ...);
    return position;
  }

  /// Calls `body(tag)` for the function with that code.
  ODEFUSE_DETAIL_MAY_CALL_HOST template <class Body>
  ODEFUSE_DETAIL_INLINE static void visit(int wanted, Body body) {
    int position = 0;
    (void)((position++ == wanted && (body(Tags{}), true)) || ...);
  }
};

/// Those of two arguments come first.
using Functions =
    FunctionList<pow_tag, atan2_tag, hypot_tag, fmod_tag, copysign_tag, exp_tag, log_tag, sqrt_tag, fabs_tag,
                 log10_tag, exp2_tag, expm1_tag, log2_tag, log1p_tag, cbrt_tag, sin_tag, cos_tag, tan_tag,
                 asin_tag, acos_tag, atan_tag, sinh_tag, cosh_tag, tanh_tag, asinh_tag, acosh_tag, atanh_tag,
                 erf_tag, erfc_tag, tgamma_tag, floor_tag, ceil_tag, round_tag, trunc_tag>;

template <class Tag>
inline constexpr bool takes_two = Functions::code<Tag>() < Functions::code<exp_tag>();

/// A table of any type, and one of its derivatives in x.
template <class T>
struct TableRead {
  /// Writes column c at `x` to `out[c * stride]`.
  void (*read)(const TableRead& table, T x, T* out, int stride);
  const void* breaks;
  const void* cubics;
  double density;
  int intervals;
  int columns;
  int order;

  bool operator==(const TableRead&) const = default;
};

/// `count` operations of one kind. Each has its operands' slots in the list, and then that of its result.
struct Run {
  Operation operation;
  bool to_output;  ///< the results go to the caller's array, not to slots
  int detail;      ///< the terms of a sum, the code of a function, or the number of a table
  int count;
};

template <class T>
struct Stage {
  const Run* runs = nullptr;
  const Run* end = nullptr;
  const std::uint32_t* operands = nullptr;
  const T* coefficients = nullptr;
};

template <class T>
struct Program {
  enum : std::uint8_t { of_p, of_t, of_y, stages };
  enum : std::uint8_t { slot_of_one, slot_of_t, slot_of_p };

  Stage<T> stage[stages];
  const TableRead<T>* tables = nullptr;
  int slot_count = 0;     ///< 0 if there is no program
  int outputs = 0;        ///< those that it writes; the others are zero
  void* slots = nullptr;  ///< of the thread that runs it; the first is zero until it has run

  ODEFUSE_DETAIL_INLINE bool ready() const { return slots != nullptr; }
};

template <class V>
ODEFUSE_DETAIL_NOINLINE void run_functions(const Run& run, const std::uint32_t* operands, V* slots) {
  for (int n = 0; n < run.count; ++n, operands += 3) {
    Functions::visit(run.detail, [&]<class Tag>(Tag /*function*/) {
      if constexpr (takes_two<Tag>) {
        slots[operands[2]] = compute<Tag>(slots[operands[0]], slots[operands[1]]);
      } else {
        slots[operands[2]] = compute<Tag>(slots[operands[0]]);
      }
    });
  }
}

template <class V, class T>
ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void run_stage(const Program<T>& program, int which, V* out) {
  const Stage<T> stage = program.stage[which];
  V* const slots = static_cast<V*>(program.slots);
  const std::uint32_t* next = stage.operands;
  const T* coefficient = stage.coefficients;
  for (const Run* position = stage.runs; position != stage.end; ++position) {
    const Run run = *position;
    V* const results = run.to_output ? out : slots;
    const auto repeat = [&](auto result) {
      for (int n = 0; n < run.count; ++n) {
        const V x = result();
        results[*next++] = x;
      }
    };
    const auto sums = [&](auto term) {
      if (run.detail == 1) return repeat(term);
      repeat([&] {
        V sum = term();
        ODEFUSE_DETAIL_ROLLED
        for (int j = 1; j < run.detail; ++j) sum += term();
        return sum;
      });
    };
    const auto pairs = [&](auto result) {
      repeat([&] { return next += 2, result(slots[next[-2]], slots[next[-1]]); });
    };
    switch (run.operation) {
      case Operation::linear:
        sums([&] { return *coefficient++ * slots[*next++]; });
        break;
      case Operation::bilinear:
        sums([&] { return next += 2, *coefficient++ * slots[next[-2]] * slots[next[-1]]; });
        break;
      case Operation::divide:
        pairs([](const V& a, const V& b) { return a / b; });
        break;
      case Operation::less:
        pairs([](const V& a, const V& b) { return select(a < b, T(1), T(0)); });
        break;
      case Operation::less_equal:
        pairs([](const V& a, const V& b) { return select(a <= b, T(1), T(0)); });
        break;
      case Operation::equal:
        pairs([](const V& a, const V& b) { return select(a == b, T(1), T(0)); });
        break;
      case Operation::select:
        repeat([&] { return next += 3, select(slots[next[-3]] == 0, slots[next[-1]], slots[next[-2]]); });
        break;
      case Operation::function:
        run_functions(run, next, slots);
        next += std::ptrdiff_t{3} * run.count;
        break;
      default:
        for (int n = 0; n < run.count; ++n, next += 2) {
          const TableRead<T>& table = program.tables[run.detail];
          for (int lane = 0; lane < lanes_of<V>; ++lane)
            table.read(table, lane_of(slots[next[0]], lane), reinterpret_cast<T*>(slots + next[1]) + lane,
                       lanes_of<V>);
        }
    }
  }
}

/// Stores `x` in `slot`, and says whether that held other bits.
template <class V>
ODEFUSE_DETAIL_INLINE bool replace(V& slot, const V& x) {
  BitsOf<RealOf<V>> differences = 0;
  for (int lane = 0; lane < lanes_of<V>; ++lane)
    differences |= reinterpret<BitsOf<RealOf<V>>>(lane_of(slot, lane)) ^
                   reinterpret<BitsOf<RealOf<V>>>(lane_of(x, lane));
  slot = x;
  return differences != 0;
}

/// Runs `program` on the values of its arguments. `out` has `size` numbers.
template <class T, class V, class S, int N, int P>
ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void run_program(const Program<T>& program, const V& t,
                                                                const Vec<S, N>& y, const Vec<S, P>& p,
                                                                V* out, int size) {
  using Layout = Program<T>;
  if (program.outputs < size) {
    for (int i = 0; i < size; ++i) out[i] = 0;
    if (program.outputs == 0) return;
  }
  V* const slots = static_cast<V*>(program.slots);
  bool changed = replace(slots[Layout::slot_of_one], V(1));
  for (int i = 0; i < P; ++i) changed = replace(slots[Layout::slot_of_p + i], value_of(p[i])) || changed;
  if (changed) run_stage(program, Layout::of_p, out);
  if (replace(slots[Layout::slot_of_t], t) || changed) run_stage(program, Layout::of_t, out);
  each<N>([&](int i) { slots[Layout::slot_of_p + P + i] = value_of(y[i]); });
  run_stage(program, Layout::of_y, out);
}

/// A plan with programs. Where one is not `ready`, the compiled functor serves.
template <class T>
struct RecordedPlan : ListedPlan {
  Program<T> values;       ///< f, where that is quicker than the functor
  Program<T> jacobian;     ///< -df/dy, as the entries of the sparse matrix or else the dense one
  Program<T> rate;         ///< df/dt
  void* keeper = nullptr;  ///< the `KeptRecording` that owns all this

  template <class Self, class Body>
  static void each_program(Self& plan, Body body) {
    for (auto* program : {&plan.values, &plan.jacobian, &plan.rate}) body(*program);
  }
};

template <class SparsePlan>
inline constexpr bool is_recorded = false;
template <class T>
inline constexpr bool is_recorded<RecordedPlan<T>> = true;

}  // namespace odefuse::detail
