// A sum to which threads add at once, and whose bits do not depend on the order in which they do.
//
// Each term is cut into digits at fixed places, and the digits of a place are added as integers. Of each
// four places that are congruent modulo 4 only the highest is kept, so the sum has at least 66 bits below the
// leading one of its largest term. The idea is that of Demmel and Nguyen 2015, IEEE Trans. Comput. 64, 2060.
#pragma once

#include <cmath>
#include <cstdint>

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

struct SumDigits {
  static constexpr int fraction_bits = 52;
  static constexpr int lowest_exponent = -1074;
  static constexpr int digit_bits = 22;
  static constexpr int spoilt = 127;  ///< the place of what is not finite; the others count from 1
  static constexpr int kept = 4;

  ODEFUSE_DETAIL_INLINE static constexpr std::uint64_t bit(int n) { return std::uint64_t{1} << n; }

  /// Calls `take(word, place, digit)` for each word, which is a place modulo `kept`. A digit 0 has the place
  /// 0. It has no branch, so that the compiler can make one vector of the words.
  ODEFUSE_DETAIL_INLINE static void cut(double x, auto take) {
    const auto bits = reinterpret<std::uint64_t>(x);
    const auto exponent = static_cast<unsigned>(bits >> fraction_bits & 0x7ffU);
    const bool finite = exponent != 0x7ffU;
    const std::uint64_t mantissa =
        finite ? (bits & (bit(fraction_bits) - 1)) | (exponent > 0 ? bit(fraction_bits) : 0) : 1;
    const long long negative = reinterpret<long long>(x) >> 63;
    const unsigned lowest = finite ? max(exponent, 1U) - 1 : (spoilt - 1) * digit_bits;
    const long long first = lowest / digit_bits + 1;
    const long long shift = lowest % digit_bits;
    ODEFUSE_DETAIL_ROLLED
    for (long long word = 0; word < kept; ++word) {
      const long long k = (word - first) & (kept - 1);
      const long long down = k * digit_bits - shift;
      const std::uint64_t moved = mantissa << max(-down, 0LL) >> clamp(down, 0LL, 63LL);
      const auto digit = static_cast<long long>(moved & (bit(digit_bits) - 1));
      take(word, digit == 0 ? 0 : first + k, (digit ^ negative) - negative);
    }
  }
};

/// One thread's share of an `OrderedSum`, which needs no atomic operation. It starts as zero bytes.
struct OwnSum {
  long long totals[SumDigits::kept];
  long long places[SumDigits::kept];

  ODEFUSE_DETAIL_INLINE void add(double x) {
    SumDigits::cut(x, [&](long long word, long long place, long long digit) {
      const long long held = places[word];
      const long long total = totals[word];
      totals[word] = (held >= place ? total : 0) + (place >= held ? digit : 0);
      places[word] = max(held, place);
    });
  }
};

/// It starts as zero bytes. After a term that is not finite, or some 2^33 terms, it is NaN.
class OrderedSum : SumDigits {
 public:
  ODEFUSE_DETAIL_INLINE void add(double x) {
    if (x != 0)
      cut(x, [&](long long /*word*/, long long place, long long digit) { add_digit(place, digit); });
  }

  ODEFUSE_DETAIL_INLINE void add(const OwnSum& share) {
    for (int word = 0; word < kept; ++word) add_digit(share.places[word], share.totals[word]);
  }

  double value() const {
    long double sum = 0;
    for (const Word word : words_) {
      if (place_of(word) == spoilt) return not_a_number<double>;
      sum += std::ldexp(static_cast<long double>(total_of(word)),
                        (place_of(word) - 1) * digit_bits + lowest_exponent);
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

  ODEFUSE_DETAIL_INLINE void add_digit(long long place, long long digit) {
    if (place == 0) return;
    Word& word = words_[place % kept];
#if defined(__CUDA_ARCH__)
    Word seen = *static_cast<volatile Word*>(&word);
#else
    Word seen = __atomic_load_n(&word, __ATOMIC_RELAXED);  // libc++ has no atomic_ref before version 19
#endif
    while (place_of(seen) <= place) {
      const long long total = (place_of(seen) == place ? total_of(seen) : 0) + digit;
      const bool overflows = static_cast<Word>(total < 0 ? -total : total) >= bit(62 - place_bits);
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

  Word words_[kept] = {};
};

}  // namespace odefuse::detail
