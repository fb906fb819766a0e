// A sum to which threads add at once, and whose bits do not depend on the order in which they do.
//
// Each term is cut into digits at fixed places, and the digits of a place are added as integers. Only the
// four highest places count, so the sum has at least 66 bits below the leading one of its largest term. The
// idea is that of Demmel and Nguyen 2015, IEEE Trans. Comput. 64, 2060.
#pragma once

#include <cmath>
#include <cstdint>

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

struct SumDigits {
  static constexpr int fraction_bits = 52;
  static constexpr int exponent_bias = 1023;
  static constexpr int lowest_exponent = -1074;
  static constexpr int digit_bits = 22;
  static constexpr int spoilt = 127;  ///< the place of what is not finite; the others count from 1
  static constexpr int kept = 4;

  /// The binary exponent of the digit 1 at a place. It is even.
  ODEFUSE_DETAIL_INLINE static constexpr int exponent_of(int place) {
    return (place - 1) * digit_bits + lowest_exponent;
  }
};

/// One thread's share of an `OrderedSum`, which needs no atomic operation.
class OwnSum : SumDigits {
 public:
  ODEFUSE_DETAIL_INLINE void add(double x) {
    constexpr double base = 1 << digit_bits;
    if (!(abs(scaled(x)) < base)) {
      raise_top(x);
      if (top_ == spoilt) return;
    }
    double rest = scaled(x);
    each<kept, kept>([&](int k) {
      const int digit = static_cast<int>(rest);
      totals_[k] += digit;
      rest = (rest - digit) * base;
    });
  }

  /// Calls `take(place, total)` for the highest place, and for each lower one with a total.
  ODEFUSE_DETAIL_INLINE void each_place(auto take) const {
    each<kept, kept>([&](int k) {
      if (k == 0 || totals_[k] != 0) take(top_ - k, totals_[k]);
    });
  }

 private:
  /// In units of the highest place. The reciprocal of the unit may overflow, but its root does not.
  ODEFUSE_DETAIL_INLINE double scaled(double x) const {
    const auto root = reinterpret<double>(static_cast<std::uint64_t>(exponent_bias - exponent_of(top_) / 2)
                                          << fraction_bits);
    return x * root * root;
  }

  /// To the place of the leading digit of x.
  ODEFUSE_DETAIL_INLINE void raise_top(double x) {
    const auto biased = static_cast<int>(reinterpret<std::uint64_t>(abs(x)) >> fraction_bits);
    const int place = isfinite(x) ? (biased - exponent_bias - lowest_exponent) / digit_bits + 1 : spoilt;
    for (int moves = min(place - top_, +kept); moves > 0; --moves) {
      each<kept, kept>([&](int k) { totals_[kept - 1 - k] = k < kept - 1 ? totals_[kept - 2 - k] : 0; });
    }
    top_ = place;
  }

  long long totals_[kept] = {};  ///< from the highest place down
  int top_ = 1;
};

/// It starts as zero bytes. After a term that is not finite, or some 2^33 terms, it is NaN.
class OrderedSum : SumDigits {
 public:
  ODEFUSE_DETAIL_INLINE void add(double x) {
    if (x == 0) return;
    OwnSum term;
    term.add(x);
    add(term);
  }

  ODEFUSE_DETAIL_INLINE void add(const OwnSum& share) {
    share.each_place([&](int place, long long total) { add_digit(place, total); });
  }

  double value() const {
    int top = 0;
    for (const Word word : words_) top = max(top, place_of(word));
    if (top == spoilt) return not_a_number<double>;
    long double sum = 0;
    for (int place = top; place > max(top - kept, 0); --place) {
      if (const Word word = words_[place % kept]; place_of(word) == place)
        sum += std::ldexp(static_cast<long double>(total_of(word)), exponent_of(place));
    }
    return static_cast<double>(sum);
  }

 private:
  using Word = unsigned long long;  ///< a total, and below it its place

  static constexpr int place_bits = 7;

  ODEFUSE_DETAIL_INLINE static int place_of(Word word) { return static_cast<int>(word & spoilt); }
  ODEFUSE_DETAIL_INLINE static long long total_of(Word word) {
    return static_cast<long long>(word) >> place_bits;
  }

  ODEFUSE_DETAIL_INLINE void add_digit(int place, long long digit) {
    Word& word = words_[place % kept];
#if defined(__CUDA_ARCH__)
    Word seen = *static_cast<volatile Word*>(&word);
#else
    Word seen = __atomic_load_n(&word, __ATOMIC_RELAXED);  // libc++ has no atomic_ref before version 19
#endif
    while (place_of(seen) <= place) {
      const long long total = (place_of(seen) == place ? total_of(seen) : 0) + digit;
      const bool overflows = static_cast<Word>(total < 0 ? -total : total) >= Word{1} << (62 - place_bits);
      const Word next = overflows ? spoilt : static_cast<Word>(total) << place_bits | place;
#if defined(__CUDA_ARCH__)
      const Word expected = seen;
      seen = atomicCAS(&word, expected, next);
      if (seen == expected) return;
#else
      if (__atomic_compare_exchange_n(&word, &seen, next, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return;
#endif
    }
  }

  Word words_[kept] = {};  ///< each for the highest of the places that are congruent to its index
};

}  // namespace odefuse::detail
