// A number that holds no value, only the set of states it depends on. One call of the right-hand side with
// these gives the sparsity of its Jacobian.
#pragma once

#include <bit>
#include <csetjmp>
#include <cstdint>
#include <utility>

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

template <int N>
struct IndexSet {
  static constexpr int words = (N + 63) / 64;
  std::uint64_t word[words] = {};

  ODEFUSE_HD constexpr bool has(int i) const { return (word[i / 64] >> (i % 64) & 1U) != 0; }
  ODEFUSE_HD constexpr void add(int i) { word[i / 64] |= std::uint64_t{1} << (i % 64); }
  ODEFUSE_HD constexpr void remove(int i) { word[i / 64] &= ~(std::uint64_t{1} << (i % 64)); }

  ODEFUSE_HD constexpr void add(const IndexSet& other) {
    for (int w = 0; w < words; ++w) word[w] |= other.word[w];
  }

  template <class Body>
  constexpr void for_each(Body body) const {
    for (int w = 0; w < words; ++w) {
      for (std::uint64_t bits = word[w]; bits != 0; bits &= bits - 1) body(64 * w + lowest_bit(bits));
    }
  }

  /// The number of members below `end`.
  constexpr int count(int end = N) const {
    int total = 0;
    for (int w = 0; 64 * w < end; ++w) {
      total += std::popcount(end - 64 * w >= 64 ? word[w] : word[w] << (64 - end % 64));
    }
    return total;
  }
};

enum class WhyDense : std::uint8_t { fill, branches, integer, index, no_entries, threads, size };

/// Steers the branches of a traced function, so that repeated calls walk every path once.
class PathWalker {
 public:
  static constexpr int max_depth = 10;

  /// The answer to a comparison with the constant `bound`, which is NaN if there is none. `site` is where in
  /// the code it is made. A loop that counts up to a traced value would go on to index with numbers that
  /// never occur.
  bool decide(const void* site, double bound) {
    const double change = bound - std::exchange(last_bound_, bound);
    if (std::exchange(last_site_, site) == site && (change == 1 || change == -1)) give_up(WhyDense::integer);
    if (depth_ == max_depth) give_up(WhyDense::branches);
    return (path_ >> depth_++ & 1U) != 0;
  }

  /// Calls `body` for every path. Returns false, with the cause in `why`, if it had to give up.
  template <class Body>
  ODEFUSE_DETAIL_HOST_NOINLINE static bool walk(WhyDense& why, const Body& body) {
    // The function may itself start a solve, and so another walk.
    const struct Restore {
      PathWalker outer;
      ~Restore() { current() = outer; }
    } restore{std::exchange(current(), PathWalker{})};
    if (setjmp(current().exit_) != 0) {
      why = current().why_;
      return false;
    }
    do {
      body();
    } while (current().advance());
    return true;
  }

  /// Leaves the user's function at once. An exception would end the program if that is noexcept, so this
  /// jumps, and what the function has allocated in this one call is not freed.
  [[noreturn]] void give_up(WhyDense why) {
    why_ = why;
    std::longjmp(exit_, 1);
  }

  static PathWalker& current() {
    static thread_local PathWalker walker;
    return walker;
  }

 private:
  /// Moves to the next path, if there is one.
  bool advance() {
    while (depth_ > 0 && (path_ >> (depth_ - 1) & 1U) != 0) --depth_;
    if (depth_ == 0) return false;
    const unsigned last = 1U << (depth_ - 1);
    path_ = (path_ & (last - 1)) | last;
    depth_ = 0;
    last_site_ = nullptr;
    return true;
  }

  std::jmp_buf exit_ = {};
  const void* last_site_ = nullptr;
  double last_bound_ = 0;
  unsigned path_ = 0;
  int depth_ = 0;
  WhyDense why_ = WhyDense::fill;
};

ODEFUSE_DETAIL_INLINE void give_up_trace([[maybe_unused]] WhyDense why) {
#if !defined(__CUDA_ARCH__)
  PathWalker::current().give_up(why);
#endif
}

namespace write_auto_not_double_and_of_exp_of_max_not_std {
template <int N>
struct Tracer;
}  // namespace write_auto_not_double_and_of_exp_of_max_not_std
using scalars::Tracer;

namespace masks {

template <int N>
struct TracerMask {
  using Compared = Tracer<N>;
  double bound = not_a_number<double>;

  /// Not constexpr, so a function that branches is traced at run time.
  ODEFUSE_DETAIL_NOINLINE operator bool() const {
#if defined(__CUDA_ARCH__)
    return false;
#else
    return PathWalker::current().decide(__builtin_return_address(0), bound);
#endif
  }
  ODEFUSE_HD friend constexpr TracerMask operator&(TracerMask /*a*/, TracerMask /*b*/) { return {}; }
  ODEFUSE_HD friend constexpr TracerMask operator|(TracerMask /*a*/, TracerMask /*b*/) { return {}; }
  ODEFUSE_HD friend constexpr TracerMask operator!(TracerMask /*a*/) { return {}; }
};

}  // namespace masks

template <int N>
struct scalars::Tracer {
  using IsNumber = void;
  using IsTracer = void;
  using Mask = masks::TracerMask<N>;

  IndexSet<N> inputs;

  Tracer() = default;
  template <Arithmetic U>
  ODEFUSE_HD constexpr Tracer(U /*constant*/) {}
  ODEFUSE_HD constexpr Tracer(Mask /*comparison*/) {}

  /// An index could pick any entry, and the function must not run on with one that is made up.
  template <class Integer>
    requires std::is_integral_v<Integer>
  ODEFUSE_HD explicit operator Integer() const {
    give_up_trace(WhyDense::integer);
    return 0;
  }

  /// For a `Vec` of these.
  ODEFUSE_HD static void index_outside() { give_up_trace(WhyDense::index); }

  template <class Function, class... Rest>
  ODEFUSE_HD static constexpr Tracer apply(Function /*function*/, const Tracer& x, const Rest&... rest) {
    Tracer result = x;
    (result.inputs.add(rest.inputs), ...);
    return result;
  }
  ODEFUSE_HD static constexpr Tracer choose(Mask m, const Tracer& a, const Tracer& b) {
    return apply(m, a, b);
  }

  ODEFUSE_HD constexpr Tracer operator+() const { return *this; }
  ODEFUSE_HD constexpr Tracer operator-() const { return *this; }

#define ODEFUSE_DETAIL_ARITHMETIC(op)                                                \
  ODEFUSE_HD friend constexpr Tracer operator op(const Tracer& a, const Tracer& b) { \
    return apply(0, a, b);                                                           \
  }                                                                                  \
  ODEFUSE_HD constexpr Tracer& operator op##=(const Tracer & b) { return *this = *this op b; }
  ODEFUSE_DETAIL_ARITHMETIC(+)
  ODEFUSE_DETAIL_ARITHMETIC(-)
  ODEFUSE_DETAIL_ARITHMETIC(*)
  ODEFUSE_DETAIL_ARITHMETIC(/)
#undef ODEFUSE_DETAIL_ARITHMETIC

#define ODEFUSE_DETAIL_COMPARISON(op)                                                                   \
  ODEFUSE_HD friend constexpr Mask operator op(const Tracer& /*a*/, const Tracer& /*b*/) { return {}; } \
  template <Arithmetic U>                                                                               \
  ODEFUSE_HD friend constexpr Mask operator op(const Tracer& /*a*/, U b) {                              \
    return {static_cast<double>(b)};                                                                    \
  }                                                                                                     \
  template <Arithmetic U>                                                                               \
  ODEFUSE_HD friend constexpr Mask operator op(U a, const Tracer& /*b*/) {                              \
    return {static_cast<double>(a)};                                                                    \
  }
  ODEFUSE_DETAIL_COMPARISON(<)
  ODEFUSE_DETAIL_COMPARISON(<=)
  ODEFUSE_DETAIL_COMPARISON(>)
  ODEFUSE_DETAIL_COMPARISON(>=)
  ODEFUSE_DETAIL_COMPARISON(==)
  ODEFUSE_DETAIL_COMPARISON(!=)
#undef ODEFUSE_DETAIL_COMPARISON
};

}  // namespace odefuse::detail
