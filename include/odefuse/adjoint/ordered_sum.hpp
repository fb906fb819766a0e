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

  /// Calls `take(place % kept, place, digit)` for `kept` places in a row, with the place 0 for a digit that
  /// is 0.
  ODEFUSE_DETAIL_INLINE static void cut(double x, auto take) {
    if (!isfinite(x)) return take(spoilt % kept, spoilt, 0);
    const auto bits = reinterpret<std::uint64_t>(x);
    const auto exponent = static_cast<int>(bits >> fraction_bits & 0x7ffU);
    const std::uint64_t mantissa =
        (bits & (bit(fraction_bits) - 1)) | (exponent > 0 ? bit(fraction_bits) : 0);
    const long long sign = 1 - 2 * static_cast<long long>(bits >> 63);
    const unsigned lowest = max(exponent - 1, 0);
    const unsigned shift = lowest % digit_bits;
    each<kept, kept>([&](int k) {
      const std::uint64_t moved =
          k == 0 ? mantissa << shift : mantissa >> (digit_bits - shift) >> (k - 1) * digit_bits;
      const auto digit = static_cast<long long>(moved & (bit(digit_bits) - 1));
      const unsigned place = lowest / digit_bits + 1 + k;
      take(place % kept, digit == 0 ? 0 : static_cast<int>(place), sign * digit);
    });
  }
};

/// One thread's share of an `OrderedSum`, which needs no atomic operation. It starts as zero bytes.
struct OwnSum {
  long long totals[SumDigits::kept];
  int places[SumDigits::kept];

  ODEFUSE_DETAIL_INLINE void add(double x) {
    SumDigits::cut(x, [&](int word, int place, long long digit) {
      // Masks, as the processor could not predict branches.
      const int held = places[word];
      totals[word] = (totals[word] & -static_cast<long long>(held >= place)) +
                     (digit & -static_cast<long long>(place >= held));
      places[word] = max(held, place);
    });
  }
};

/// It starts as zero bytes. After a term that is not finite, or some 2^33 terms, it is NaN.
class OrderedSum : SumDigits {
 public:
  ODEFUSE_DETAIL_INLINE void add(double x) {
    if (x != 0) cut(x, [&](int /*word*/, int place, long long digit) { add_digit(place, digit); });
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

  ODEFUSE_DETAIL_INLINE void add_digit(int place, long long digit) {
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
