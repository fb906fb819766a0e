// Compares numbers of any type by their bits, so that a NaN equals itself and 0 does not equal -0.
#pragma once

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

/// Notes whether the two numbers of any pair have other bits.
template <class X>
class BitDifferences {
  using V = ValueOf<X>;

 public:
  ODEFUSE_DETAIL_INLINE void note(const X& a, const X& b) {
    each_dual_part<X>([&](int k) {
      if constexpr (Arithmetic<V>) {
        bits_ |= reinterpret<Bits>(dual_part(a, k)) ^ reinterpret<Bits>(dual_part(b, k));
      } else {
        each<sizeof(V) / sizeof(Bits)>([&](int h) {
          bits_ |= reinterpret<Bits>(dual_part(a, k).half[h]) ^ reinterpret<Bits>(dual_part(b, k).half[h]);
        });
      }
    });
  }

  ODEFUSE_DETAIL_INLINE bool found() const {
    using Word = BitsOf<RealOf<X>>;
    Word words[sizeof(Bits) / sizeof(Word)];  // NOLINT(bugprone-sizeof-expression)
    memcpy(words, &bits_, sizeof words);
    Word all = 0;
    for (const Word word : words) all |= word;
    return all != 0;
  }

 private:
  ODEFUSE_DETAIL_INLINE static auto no_bits() {
    if constexpr (Arithmetic<V>) {
      return BitsOf<V>{};
    } else {
      return typename V::Bits{};
    }
  }
  using Bits = decltype(no_bits());

  Bits bits_ = no_bits();
};

/// Whether `a` and `b` have other bits.
template <class X>
ODEFUSE_DETAIL_INLINE bool differs(const X& a, const X& b) {
  BitDifferences<X> differences;
  differences.note(a, b);
  return differences.found();
}

}  // namespace odefuse::detail
