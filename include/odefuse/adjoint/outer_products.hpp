// The derivatives by the entries of a matrix A in A x are the outer product of a cotangent and x. A CPU holds
// back the factors of several such products, and then adds them all in one pass over the totals.
//
// A total takes its terms in their order and one by one, so its bits do not depend on how they are grouped.
#pragma once

#include <cstdint>

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

/// The products of one factor with `count` others.
struct ProductRow {
  int factor;
  int count;
  bool gated;       ///< whether a factor of 0 gives 0 even with NaN
  bool to_entries;  ///< whether its totals are for the entries of arrays, and not for p
};

struct ProductTerm {
  std::uint32_t factor;
  std::uint32_t total;
};

struct OuterProducts {
  static constexpr int depth = 6;  ///< the products that are held back: the new stages of Tsit5

  const ProductRow* rows = nullptr;
  const ProductTerm* terms = nullptr;
  int row_count = 0;
  int factor_count = 0;
  int first_output = 0;  ///< of the program, which gives the factors

  /// What a worker holds back. Its factors follow it, `depth` numbers for each.
  template <class V>
  struct alignas(V) Held {
    int count;

    ODEFUSE_DETAIL_INLINE V* factor(std::ptrdiff_t n) { return reinterpret_cast<V*>(this + 1) + n * depth; }
  };

  template <class V>
  ODEFUSE_DETAIL_INLINE std::size_t held_bytes() const {
    return row_count == 0 ? 0 : sizeof(Held<V>) + sizeof(V) * factor_count * depth;
  }

  template <class V>
  ODEFUSE_DETAIL_INLINE void hold(Held<V>& held, const V* outputs, const MaskOf<V>& wanted) const {
    for (int n = 0; n < factor_count; ++n)
      held.factor(n)[held.count] = select(wanted, outputs[first_output + n], RealOf<V>(0));
    ++held.count;
  }

  template <class V>
  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void add(Held<V>& held, V* by_parameters,
                                                          V* by_entries) const {
    for (int n = 0; held.count < depth && n < factor_count; ++n) {
      for (int s = held.count; s < depth; ++s) held.factor(n)[s] = 0;
    }
    held.count = 0;
    const ProductTerm* term = terms;
    for (const ProductRow* row = rows; row != rows + row_count; ++row) {
      V* const totals = row->to_entries ? by_entries : by_parameters;
      Vec<V, depth> a;
      each<depth, depth>([&](int s) { a[s] = held.factor(row->factor)[s]; });
      const auto add_row = [&](auto add_product) {
        for (const ProductTerm* const end = term + row->count; term != end; ++term) {
          const V* const b = held.factor(term->factor);
          V total = totals[term->total];
          each<depth, depth>([&](int s) { total = add_product(total, a[s], b[s]); });
          totals[term->total] = total;
        }
      };
      if (row->gated) {
        add_row([](const V& total, const V& x, const V& y) { return select(x != 0, total + x * y, total); });
      } else {
        add_row([](const V& total, const V& x, const V& y) { return total + x * y; });
      }
    }
  }
};

}  // namespace odefuse::detail
