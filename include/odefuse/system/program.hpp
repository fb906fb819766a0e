// Runs a list of operations that was made from the recorded graph of a right-hand side; see
// graph/compile.hpp. Its numbers are in slots: 1, t, p, y and then the rest. What depends on p alone, or on t
// and p, stays in its slots from call to call, and is computed again only when those change.
#pragma once

#include <cstdint>

#include "odefuse/core/arena.hpp"
#include "odefuse/scalar/bit_differences.hpp"
#include "odefuse/system/table_lookup.hpp"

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

/// Where a result goes.
enum class Target : std::uint8_t {
  slot,
  output,  ///< the caller's array
  total,   ///< it is added to one of the caller's `Totals`; only for a sum
};

/// What the lanes `wanted` add their results to.
template <class X>
struct Totals {
  X* first;
  MaskOf<X> wanted;
};

/// `count` operations of one kind. Each has its operands' slots in the list, and then that of its result.
struct Run {
  Operation operation;
  Target target;
  int detail;  ///< the terms of a sum, the code of a function, or the number of a table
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
  const TableRead* tables = nullptr;
  int slot_count = 0;     ///< 0 if there is no program
  int outputs = 0;        ///< those that it writes; the others are zero
  void* slots = nullptr;  ///< the first is zero until it has run

  ODEFUSE_DETAIL_INLINE bool has_slots() const { return slots != nullptr; }
};

/// The number of the running thread in a kernel. A test sets it where the host stands in for a GPU.
inline thread_local unsigned thread_on_host = 0;

/// 0 on a CPU, where each thread has its own copy of the pointers to its memory.
template <int Stride>
ODEFUSE_DETAIL_INLINE std::size_t this_thread() {
#if defined(__CUDA_ARCH__)
  return blockIdx.x * blockDim.x + threadIdx.x;
#else
  return Stride == 1 ? 0 : thread_on_host;
#endif
}

/// The running thread's slots. On a GPU those of a warp are interleaved, as in an `Arena`.
template <class X, int Stride, class T>
ODEFUSE_DETAIL_INLINE Strided<X, Stride> slots_of(const Program<T>& program) {
  const std::size_t thread = this_thread<Stride>();
  return {static_cast<X*>(program.slots) + thread / Stride * Stride * program.slot_count + thread % Stride};
}

/// A function of one argument ignores `b`.
template <class X>
ODEFUSE_DETAIL_INLINE void compute_function(int code, const X& a, const X& b, X& result) {
  Functions::visit(code, [&]<class Tag>(Tag /*function*/) {
    if constexpr (takes_two<Tag>) {
      result = compute<Tag>(a, b);
    } else {
      result = compute<Tag>(a);
    }
  });
}

template <class X, int Stride>
ODEFUSE_DETAIL_NOINLINE void run_functions(int code, int count, const std::uint32_t* operands,
                                           Strided<X, Stride> slots) {
  for (int n = 0; n < count; ++n, operands += 3)
    compute_function(code, slots[operands[0]], slots[operands[1]], slots[operands[2]]);
}

/// Writes the columns from `first` to before `end`, at `x`, to `row(column)`. The derivatives are the slope
/// times those of `x`, plus the entries' own.
template <class X, class Row>
ODEFUSE_DETAIL_INLINE void read_columns(TableRead table, const X& member, const X& x, int first, int end,
                                        Row row) {
  constexpr int derivatives = derivatives_of<X>;
  for (int c = first; c < end; ++c) row(c) = table.block == nullptr ? missing<X>() : X(0);
  if (table.block == nullptr) return;
  if constexpr (moves_entries<X>) {
    if (const TableRead twin = twin_read(table); twin.block != nullptr) {
      read_part<RealOf<X>, 1>(twin, member.value, x.value, 0, first, end,
                              [&](int c, const ValueOf<X>& value) { dual_part(row(c), entry_part) = value; });
    }
  }
  const int parts =
      table.kind == LookupKind::search || moves_entries<X> ? 1 : min(table.parts, derivatives + 1);
  const bool sloped = derivatives > 0 && table.kind == LookupKind::polynomial;
  for (int pass = 0; pass < parts + (sloped ? 1 : 0); ++pass) {
    const bool slope = derivatives > 0 && pass == parts;
    const auto out = [&](int c, const ValueOf<X>& value) {
      if (!slope) dual_part(row(c), pass) = value;
      each<derivatives>([&](int k) {
        if (slope) dual_part(row(c), k + 1) += value * dual_part(x, k + 1);
      });
    };
    table.order += slope ? 1 : 0;
    if (table.real_bytes == sizeof(double)) {
      read_part<double, 1>(table, value_of(member), value_of(x), slope ? 0 : pass, first, end, out);
    } else {
      read_part<float, 1>(table, value_of(member), value_of(x), slope ? 0 : pass, first, end, out);
    }
  }
}

template <class X, int Stride>
ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void run_lookup(TableRead table, const X& member, const X& x,
                                                               Strided<X, Stride> row) {
  read_columns(table, member, x, 0, table.columns, [&](int c) -> X& { return row[c]; });
}

/// Calls `body` with the function of two numbers that `operation` stands for.
template <class X, class Body>
ODEFUSE_DETAIL_INLINE void visit_quotient_or_comparison(Operation operation, Body body) {
  using T = RealOf<X>;
  if (operation == Operation::divide) {
    body([](const X& a, const X& b) { return a / b; });
  } else if (operation == Operation::less) {
    body([](const X& a, const X& b) { return select(a < b, T(1), T(0)); });
  } else if (operation == Operation::less_equal) {
    body([](const X& a, const X& b) { return select(a <= b, T(1), T(0)); });
  } else {
    body([](const X& a, const X& b) { return select(a == b, T(1), T(0)); });
  }
}

/// Writes `result()` for each operation of a run. That moves `next` past its operands, and this past the
/// rest.
template <class X, class Result>
ODEFUSE_DETAIL_INLINE void repeat(const Run& run, const std::uint32_t*& next, X* results, std::size_t stride,
                                  Result result) {
  for (int n = 0; n < run.count; ++n) {
    const X x = result();
    results[*next++ * stride] = x;
  }
}

template <class X, int Stride>
ODEFUSE_DETAIL_INLINE void run_unless_sums(const Run& run, const std::uint32_t*& next,
                                           const TableRead* tables, Strided<X, Stride> slots, X* results,
                                           std::size_t stride) {
  switch (run.operation) {
    case Operation::select:
      repeat(run, next, results, stride,
             [&] { return next += 3, select(slots[next[-3]] == 0, slots[next[-1]], slots[next[-2]]); });
      break;
    case Operation::function:
      run_functions(run.detail, run.count, next, slots);
      next += std::ptrdiff_t{3} * run.count;
      break;
    case Operation::lookup:
      for (int n = 0; n < run.count; ++n, next += 3)
        run_lookup(tables[run.detail], slots[next[1]], slots[next[0]], Strided<X, Stride>{&slots[next[2]]});
      break;
    default:
      visit_quotient_or_comparison<X>(run.operation, [&](auto function) {
        repeat(run, next, results, stride,
               [&] { return next += 2, function(slots[next[-2]], slots[next[-1]]); });
      });
  }
}

/// The sum of `count` calls of `term`. With `Reorders`, a long one is made of several, whose latencies
/// overlap.
template <bool Reorders, class X, class Term>
ODEFUSE_DETAIL_INLINE X sum_of_terms(int count, Term term) {
  constexpr int chains = 4;
  X sum = term();
  if constexpr (Reorders) {
    if (count >= 2 * chains) {
      Vec<X, chains - 1> others;
      each<chains - 1>([&](int k) { others[k] = term(); });
      for (count -= chains - 1; count > chains; count -= chains) {
        sum += term();
        each<chains - 1>([&](int k) { others[k] += term(); });
      }
      each<chains - 1>([&](int k) { sum += others[k]; });
    }
  }
  ODEFUSE_DETAIL_ROLLED
  for (int j = 1; j < count; ++j) sum += term();
  return sum;
}

/// A program with `Totals` is a transposed one, whose sums have no order that the user gave.
template <int Stride, class X, class T, class Added = Nothing>
ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void run_stage(const Program<T>& program, int which, X* out,
                                                              int out_stride,
                                                              [[maybe_unused]] Added totals = {}) {
  constexpr bool transposed = !std::is_same_v<Added, Nothing>;
  constexpr bool reorders = transposed && !compiling_for_gpu;
  const Stage<T> stage = program.stage[which];
  const Strided<X, Stride> slots = slots_of<X, Stride>(program);
  const std::uint32_t* next = stage.operands;
  const T* coefficient = stage.coefficients;
  for (const Run* position = stage.runs; position != stage.end; ++position) {
    const Run run = *position;
    X* const results = run.target == Target::output ? out : slots.first;
    const std::size_t stride = Stride > 1 && run.target == Target::output ? out_stride : Stride;
    const auto deliver = [&](auto result) {
      if constexpr (transposed) {
        if (run.target == Target::total) {
          for (int n = 0; n < run.count; ++n) {
            const X x = result();
            X& total = totals.first[*next++];
            assign_where(totals.wanted, total, total + x);
          }
          return;
        }
      }
      repeat(run, next, results, stride, result);
    };
    const auto sums = [&](auto term) {
      if (run.detail == 1) return deliver(term);
      deliver([&] { return sum_of_terms<reorders, X>(run.detail, term); });
    };
    if (run.operation == Operation::linear) {
      sums([&] { return *coefficient++ * slots[*next++]; });
    } else if (run.operation == Operation::bilinear) {
      sums([&] { return next += 2, *coefficient++ * slots[next[-2]] * slots[next[-1]]; });
    } else {
      run_unless_sums(run, next, program.tables, slots, results, stride);
    }
  }
}

/// `x` as the number type `X`, which may lack its derivatives.
template <class X, class S>
ODEFUSE_DETAIL_INLINE const X& program_input(const S& x) {
  if constexpr (std::is_same_v<X, S>) {
    return x;  // NOLINT(bugprone-return-const-ref-from-parameter)
  } else {
    return x.value;
  }
}

/// Runs the stage of p if that has changed, which outdates the stage of t. Neither adds to the `totals`; they
/// are passed on so that `run_stage` is compiled once.
template <int Stride, class X, class T, class S, int P, class Added = Nothing>
ODEFUSE_DETAIL_INLINE void take_parameters(const Program<T>& program, const Vec<S, P>& p, Added totals = {}) {
  using Layout = Program<T>;
  const Strided<X, Stride> slots = slots_of<X, Stride>(program);
  BitDifferences<X> differences;
  differences.note(slots[Layout::slot_of_one], X(1));
  for (int i = 0; i < P; ++i) differences.note(slots[Layout::slot_of_p + i], program_input<X>(p[i]));
  if (!differences.found()) return;
  slots[Layout::slot_of_one] = X(1);
  slots[Layout::slot_of_t] = X(not_a_number<T>);
  for (int i = 0; i < P; ++i) slots[Layout::slot_of_p + i] = program_input<X>(p[i]);
  run_stage<Stride, X>(program, Layout::of_p, nullptr, 0, totals);
}

/// Runs the stage of t if that is outdated, and returns the slots of y, which follow `P` parameters.
template <int Stride, class X, int P, class T, class Added = Nothing>
ODEFUSE_DETAIL_INLINE Strided<X, Stride> take_time(const Program<T>& program, const ValueOf<X>& t,
                                                   Added totals = {}) {
  using Layout = Program<T>;
  const Strided<X, Stride> slots = slots_of<X, Stride>(program);
  if (differs(slots[Layout::slot_of_t], X(t))) {
    slots[Layout::slot_of_t] = X(t);
    run_stage<Stride, X>(program, Layout::of_t, nullptr, 0, totals);
  }
  return {&slots[Layout::slot_of_p + P]};
}

/// `out` has `size` numbers, at `out_stride`. If they have no derivatives, those of y and p are ignored.
template <int Stride, class T, class X, class S, int N, int P>
ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void run_program(const Program<T>& program,
                                                                const ValueOf<S>& t, const Vec<S, N>& y,
                                                                const Vec<S, P>& p, X* out, int size,
                                                                int out_stride = 1) {
  if (program.outputs < size) {
    for (std::ptrdiff_t i = 0; i < size; ++i) out[i * (Stride == 1 ? 1 : out_stride)] = 0;
    if (program.outputs == 0) return;
  }
  take_parameters<Stride, X>(program, p);
  const Strided<X, Stride> states = take_time<Stride, X, P>(program, t);
  each<N>([&](int i) { states[i] = program_input<X>(y[i]); });
  run_stage<Stride>(program, Program<T>::of_y, out, out_stride);
}

}  // namespace odefuse::detail
