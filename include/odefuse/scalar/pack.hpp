// A number with one value for each SIMD lane. It holds one hardware vector, or two side by side to hide the
// latency of a small system's dependent operations.
#pragma once

#include "odefuse/scalar/branching.hpp"
#include "odefuse/scalar/isa.hpp"
#include "odefuse/scalar/vector_exp.hpp"
#include "odefuse/scalar/vector_math.hpp"

// Written out for each half: a loop here would be compiled once for every operation of every method.
#define ODEFUSE_DETAIL_HALVES(Result, expression) \
  Result result;                                  \
  {                                               \
    constexpr int h = 0;                          \
    result.half[h] = expression;                  \
  }                                               \
  if constexpr (Halves == 2) {                    \
    constexpr int h = Halves - 1;                 \
    result.half[h] = expression;                  \
  }                                               \
  return result

// Clang fuses a multiply and an add from different functions only if both allow it.
#if defined(__clang__)
#define ODEFUSE_DETAIL_FUSE _Pragma("clang fp contract(fast)")
#else
#define ODEFUSE_DETAIL_FUSE
#endif

namespace odefuse::detail {

namespace write_auto_not_double_and_of_exp_of_max_not_std {
template <class T, int Halves, int Bytes = vector_bytes>
struct Pack;
}  // namespace write_auto_not_double_and_of_exp_of_max_not_std
using scalars::Pack;

namespace masks {

template <class T, int Halves, int Bytes>
struct PackMask {
  using Compared = Pack<T, Halves, Bytes>;
  using Native = Isa<T, Bytes>;
  using Flags = typename Native::Flags;

  Flags half[Halves];

  PackMask() = default;
  ODEFUSE_DETAIL_INLINE PackMask(const PackMask& other) { *this = other; }
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
  ODEFUSE_DETAIL_INLINE PackMask& operator=(const PackMask& other) {
    half[0] = other.half[0];
    if constexpr (Halves == 2) half[1] = other.half[1];
    return *this;
  }

  ODEFUSE_DETAIL_INLINE static PackMask from_bits(unsigned bits) {
    ODEFUSE_DETAIL_HALVES(PackMask, Native::from_bits(bits >> h * Native::lanes));
  }

  ODEFUSE_DETAIL_INLINE unsigned bits() const {
    return Native::bits(half[0]) | (Halves == 2 ? Native::bits(half[Halves - 1]) << Native::lanes : 0U);
  }

  /// For the user's own branches only: see branching.hpp.
  ODEFUSE_DETAIL_INLINE operator bool() const {
    const unsigned set = bits();
    const bool taken = (set >> leading_lane() & 1U) != 0;
    keep_lanes(taken ? set : ~set);
    return taken;
  }

  ODEFUSE_DETAIL_INLINE friend PackMask operator&(const PackMask& a, const PackMask& b) {
    ODEFUSE_DETAIL_HALVES(PackMask, Flags(a.half[h] & b.half[h]));
  }
  ODEFUSE_DETAIL_INLINE friend PackMask operator|(const PackMask& a, const PackMask& b) {
    ODEFUSE_DETAIL_HALVES(PackMask, Flags(a.half[h] | b.half[h]));
  }
  ODEFUSE_DETAIL_INLINE friend PackMask operator!(const PackMask& a) {
    ODEFUSE_DETAIL_HALVES(PackMask, Native::invert(a.half[h]));
  }
};

}  // namespace masks

template <class T, int Halves, int Bytes>
struct scalars::Pack {
  using IsNumber = void;
  using Native = Isa<T, Bytes>;
  using Mask = masks::PackMask<T, Halves, Bytes>;
  using Vector = typename Native::Vector;
  using Bits = typename Native::Bits;
  static constexpr int lanes = Halves * Native::lanes;

  Vector half[Halves];

  Pack() = default;

  // GCC copies a trivial struct in 16-byte pieces, and the full-width load that follows then stalls.
  ODEFUSE_DETAIL_INLINE Pack(const Pack& other) { *this = other; }
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
  ODEFUSE_DETAIL_INLINE Pack& operator=(const Pack& other) {
    half[0] = other.half[0];
    if constexpr (Halves == 2) half[1] = other.half[1];
    return *this;
  }

  template <Arithmetic U>
  ODEFUSE_DETAIL_INLINE Pack(U x) {
    half[0] = Native::broadcast(static_cast<T>(x));
    if constexpr (Halves == 2) half[1] = half[0];
  }

  /// A comparison used as a number, as in `(t < 1) * y[0]`.
  ODEFUSE_DETAIL_INLINE Pack(const Mask& m) : Pack(choose(m, 1, 0)) {}

  /// A cast to an index is a branch on its value.
  template <class Integer>
    requires std::is_integral_v<Integer>
  ODEFUSE_HD explicit operator Integer() const {
    const auto leading = static_cast<Integer>(get(leading_lane()));
    unsigned same = 0;
    for (int lane = 0; lane < lanes; ++lane) {
      if ((branching().lanes >> lane & 1U) != 0 && static_cast<Integer>(get(lane)) == leading)
        same |= 1U << lane;
    }
    keep_lanes(same);
    return leading;
  }

  /// Put together in registers: a vector that is loaded just after its lanes were stored has to wait for
  /// them.
  template <class Make>
  ODEFUSE_DETAIL_INLINE static Pack generate(Make make) {
    ODEFUSE_DETAIL_HALVES(
        Pack, generate_half(make, h * Native::lanes, std::make_integer_sequence<int, Native::lanes>{}));
  }

  /// Number k of the `Chunks` times 16 bytes at `offset` from each lane's address goes to `out[k]`.
  template <int Chunks>
  ODEFUSE_DETAIL_INLINE static void gather(const char* const* at, std::ptrdiff_t offset, Pack* out)
    requires(Bytes > 16)
  {
    Native::template gather<Chunks>(at, offset, [out](int k, Vector x) { out[k].half[0] = x; });
    if constexpr (Halves == 2)
      Native::template gather<Chunks>(at + Native::lanes, offset,
                                      [out](int k, Vector x) { out[k].half[1] = x; });
  }

  ODEFUSE_DETAIL_INLINE T get(int lane) const {
    T x;
    memcpy(&x, reinterpret_cast<const char*>(half) + lane * sizeof(T), sizeof x);
    return x;
  }
  ODEFUSE_DETAIL_INLINE void set(int lane, T x) {
    memcpy(reinterpret_cast<char*>(half) + lane * sizeof(T), &x, sizeof x);
  }

#define ODEFUSE_DETAIL_ARITHMETIC(op)                                           \
  ODEFUSE_DETAIL_INLINE friend Pack operator op(const Pack& a, const Pack& b) { \
    ODEFUSE_DETAIL_FUSE ODEFUSE_DETAIL_HALVES(Pack, a.half[h] op b.half[h]);    \
  }                                                                             \
  ODEFUSE_DETAIL_INLINE Pack& operator op##=(const Pack & b) { return *this = *this op b; }
  ODEFUSE_DETAIL_ARITHMETIC(+)
  ODEFUSE_DETAIL_ARITHMETIC(-)
  ODEFUSE_DETAIL_ARITHMETIC(*)
  ODEFUSE_DETAIL_ARITHMETIC(/)
#undef ODEFUSE_DETAIL_ARITHMETIC

  ODEFUSE_DETAIL_INLINE Pack operator-() const { ODEFUSE_DETAIL_HALVES(Pack, -half[h]); }
  ODEFUSE_DETAIL_INLINE Pack operator+() const { return *this; }

  ODEFUSE_DETAIL_INLINE friend Mask operator<(const Pack& a, const Pack& b) {
    ODEFUSE_DETAIL_HALVES(Mask, Native::less(a.half[h], b.half[h]));
  }
  ODEFUSE_DETAIL_INLINE friend Mask operator<=(const Pack& a, const Pack& b) {
    ODEFUSE_DETAIL_HALVES(Mask, Native::less_equal(a.half[h], b.half[h]));
  }
  ODEFUSE_DETAIL_INLINE friend Mask operator==(const Pack& a, const Pack& b) {
    ODEFUSE_DETAIL_HALVES(Mask, Native::equal(a.half[h], b.half[h]));
  }
  ODEFUSE_DETAIL_INLINE friend Mask operator>(const Pack& a, const Pack& b) { return b < a; }
  ODEFUSE_DETAIL_INLINE friend Mask operator>=(const Pack& a, const Pack& b) { return b <= a; }
  ODEFUSE_DETAIL_INLINE friend Mask operator!=(const Pack& a, const Pack& b) { return !(a == b); }

  ODEFUSE_DETAIL_INLINE static Pack choose(const Mask& m, const Pack& a, const Pack& b) {
    ODEFUSE_DETAIL_HALVES(Pack, Native::choose(m.half[h], a.half[h], b.half[h]));
  }
  ODEFUSE_DETAIL_INLINE static Pack smaller(const Pack& a, const Pack& b) {
    ODEFUSE_DETAIL_HALVES(Pack, Native::smaller(a.half[h], b.half[h]));
  }
  ODEFUSE_DETAIL_INLINE static Pack larger(const Pack& a, const Pack& b) {
    ODEFUSE_DETAIL_HALVES(Pack, Native::larger(a.half[h], b.half[h]));
  }
  ODEFUSE_DETAIL_INLINE Pack rough_reciprocal() const {
    ODEFUSE_DETAIL_HALVES(Pack, Native::rough_reciprocal(half[h]));
  }
  ODEFUSE_DETAIL_INLINE Pack rough_log2() const {
    ODEFUSE_DETAIL_HALVES(Pack, (rough_log2_bits<T, Bits>(half[h])));
  }

  ODEFUSE_DETAIL_INLINE static Pack apply(sqrt_tag /*function*/, const Pack& x) {
    ODEFUSE_DETAIL_HALVES(Pack, Native::root(x.half[h]));
  }
  ODEFUSE_DETAIL_INLINE static Pack apply(fabs_tag /*function*/, const Pack& x) {
    ODEFUSE_DETAIL_HALVES(Pack,
                          reinterpret<Vector>(Bits(reinterpret<Bits>(x.half[h]) & (~BitsOf<T>{0} >> 1))));
  }
  template <class Function, class... Rest>
  ODEFUSE_DETAIL_INLINE static Pack apply(Function function, const Pack& x, const Rest&... rest) {
    if constexpr (requires { vector_function(function, x.half[0], rest.half[0]...); }) {
      ODEFUSE_DETAIL_HALVES(Pack, vector_function(function, x.half[h], rest.half[h]...));
    } else {
      return by_lane<Function>(x, rest...);
    }
  }

  /// `apply`, without inlining.
  ODEFUSE_DETAIL_INLINE static Pack call(exp_tag /*function*/, const Pack& x)
    requires(Bytes > 0)
  {
    ODEFUSE_DETAIL_HALVES(Pack, exp_noinline(x.half[h]));
  }

 private:
  ODEFUSE_DETAIL_HOST_NOINLINE ODEFUSE_DETAIL_CONST static Vector exp_noinline(Vector x) noexcept {
    return vector_function(exp_tag{}, x);
  }

  template <class Make, int... Lane>
  ODEFUSE_DETAIL_INLINE static Vector generate_half(Make& make, int first,
                                                    std::integer_sequence<int, Lane...> /*lanes*/) {
    return Vector{static_cast<T>(make(first + Lane))...};
  }

  template <class Function, class... Rest>
  ODEFUSE_DETAIL_NOINLINE static Pack by_lane(Pack x, Rest... rest) {
    for (int lane = 0; lane < lanes; ++lane) x.set(lane, Function::scalar(x.get(lane), rest.get(lane)...));
    return x;
  }
};

template <class T, int Halves, int Bytes>
struct NumberTraits<Pack<T, Halves, Bytes>> : NumberTraits<T> {
  using Value = Pack<T, Halves, Bytes>;
  static constexpr int lanes = Value::lanes;
};

}  // namespace odefuse::detail

#undef ODEFUSE_DETAIL_HALVES
#undef ODEFUSE_DETAIL_FUSE
