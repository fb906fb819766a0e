// The stages of a Rosenbrock step for one trajectory on a CPU, if its LU is unrolled.
//
// A step's run time is the latency of one chain: a stage, the next input, f, the substitution, the next
// stage. So that chain stays in scalar registers. The terms of the older stages are off the chain, and are
// summed in SIMD vectors across the components. The stages are a loop, as a copy of f and the substitution
// for each would outgrow the processor's cache of decoded instructions.
#pragma once

#include "odefuse/state/time.hpp"
#include "odefuse/steppers/rosenbrock_rows.hpp"
#include "odefuse/system/derivatives.hpp"

namespace odefuse::detail {

inline constexpr int most_chained_states = 24;  ///< more would not stay in the registers

template <class System, class V, int Stride>
inline constexpr bool chains_stages =
    simd_across_components<Over<typename System::Scalar, V>> && Stride == 1 &&
    is_unrolled<decltype(System::plan)> && !System::has_mass && System::N <= most_chained_states;

/// `Row` without its newest stage.
template <class Row>
struct OlderTerms : Row {
  static constexpr int count = Row::count - 1;
  static constexpr double newest = Row::template weight<count>;
};

/// Adjacent stores would otherwise lead the compiler to put the code before them into vectors too, and the
/// shuffles lengthen the chain.
template <class T, int N>
ODEFUSE_DETAIL_INLINE void store_singly(Vec<T, N>& to, const Vec<T, N>& from) {
  each<N, N>([&](int i) { static_cast<volatile T&>(to[i]) = from[i]; });
}

/// Makes later reads of `x` loads, which cost less than taking its components out of vectors.
template <class X>
ODEFUSE_DETAIL_INLINE void keep_in_memory([[maybe_unused]] X& x) {
#if defined(__GNUC__) && !defined(__CUDA_ARCH__)
  asm("" : "+m"(x));
#endif
}

/// Sets the stages `k`, and y and f at the end. As the usual order does, it leaves the last stage's
/// sum coupling[last][j] k[j] / h in `rate`, which is df/dt on entry.
template <class Method, class System, class T, class Matrix, class Stages, int N>
ODEFUSE_DETAIL_INLINE void chain_stages(const Point<System, T>& at, const StepInterval<T>& interval,
                                        const Matrix& matrix, const Vec<T, N>& f, Vec<T, N>& rate, Stages& k,
                                        Vec<T, N>& y_new, Vec<T, N>& f_new) {
  using State = Vec<T, N>;
  constexpr int stages = Method::stages;
  constexpr T first_time_weight = T(CouplingRow<Method, 0>::time_weight);
  const T inverse_h = 1 / interval.h;
  State x;
  // The input of a stage is `input + a k`, and its f gets `added + coupling k`, where k is the stage before.
  State input{};
  State added{};
  each<N, N>([&](int i) { x[i] = f[i] + first_time_weight * interval.h * rate[i]; });
  ODEFUSE_DETAIL_ROLLED
  for (int stage = 1;; ++stage) {
    k.fill(stage - 1, [&](State& row) {
      if (matrix.is_sparse()) [[likely]] {
        matrix.substitute(at.system, x);
      } else {
        store_singly(row, x);
        matrix.solve(at.system, row);
        each<N, N>([&](int i) { x[i] = row[i]; });
      }
      store_singly(row, x);
    });
    T a = 0;
    T coupling = 0;
    T node = 1;
    bool at_start = false;
    static_for<stages>([&](auto before) {
      constexpr int I = decltype(before)::value + 1;
      if (stage != I) return;
      using Row = std::conditional_t<I == stages, ResultRow<Method>, InputRow<Method, I>>;
      a = T(OlderTerms<Row>::newest);
      each<N>([&](int i) {
        if constexpr (Row::extends) {
          input[i] += T(OlderTerms<InputRow<Method, I - 1>>::newest) * k(I - 2, i);
        } else {
          input[i] = at.y[i] + combine<OlderTerms<Row>>(k, i);
        }
      });
      if constexpr (I < stages) {
        using Coupling = OlderTerms<CouplingRow<Method, I>>;
        coupling = T(Coupling::newest) * inverse_h;
        node = T(Coupling::node);
        at_start = is_at_start<Method, I>;
        each<N>([&](int i) {
          added[i] = inverse_h * combine<Coupling>(k, i);
          if constexpr (Coupling::time_weight != 0)
            added[i] += T(Coupling::time_weight) * interval.h * rate[i];
        });
      }
    });
    keep_in_memory(input);
    keep_in_memory(added);
    State y;
    each<N, N>([&](int i) { y[i] = input[i] + a * x[i]; });
    if (stage == stages) store_singly(y_new, y);
    if (at_start) {
      each<N, N>([&](int i) { x[i] = f[i]; });
    } else {
      at.system.evaluate_inlined(interval.at(node), y, at.p, x);
    }
    if (stage == stages) break;
    each<N, N>([&](int i) { x[i] += added[i] + coupling * k(stage - 1, i); });
  }
  store_singly(f_new, x);
  State coupled;
  each<N>([&](int i) { coupled[i] = inverse_h * combine<CouplingRow<Method, stages - 1>>(k, i); });
  rate = coupled;
}

}  // namespace odefuse::detail
