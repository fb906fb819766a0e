// Packs against <cmath> lane by lane, and dual numbers against differences of it.
#include "odefuse/scalar/dual.hpp"
#include "odefuse/scalar/pack.hpp"
#include "tests/support/backends.hpp"

namespace number_test {

using of::detail::lane_of;
using Dual = of::Dual<double, 1>;

template <class T, class Ours, class Standard>
void check_pack(const char* name, double low, Ours ours, Standard standard) {
  using Pack = of::detail::Pack<T, 2>;
  Pack x{};
  for (int lane = 0; lane < Pack::lanes; ++lane) x.set(lane, static_cast<T>(low + 0.7 * lane / Pack::lanes));
  const Pack y = ours(x);
  for (int lane = 0; lane < Pack::lanes; ++lane) {
    const double expected = standard(double{x.get(lane)});
    EXPECT_NEAR(y.get(lane), expected, 8 * of::detail::epsilon<T> * std::abs(expected)) << name;
  }
}

template <class Ours, class Standard>
void check(const char* name, double low, Ours ours, Standard standard) {
  check_pack<double>(name, low, ours, standard);
  check_pack<float>(name, low, ours, standard);
  const Dual y = ours(Dual::variable(low, 0));
  EXPECT_NEAR(y.value, standard(low), 1e-14) << name;
  EXPECT_NEAR(y.grad[0], (standard(low + 1e-6) - standard(low - 1e-6)) / 2e-6, 1e-7) << name;
}

// Ours is found by argument-dependent lookup, beside the standard one.
#define CHECK(name, low, ...)     \
  check(                          \
      #name, low,                 \
      [](auto x) {                \
        using std::name;          \
        return name(__VA_ARGS__); \
      },                          \
      [](double x) { return std::name(__VA_ARGS__); })

TEST(Maths, FunctionsOfOneArgument) {
  CHECK(exp, -0.3, x), CHECK(exp2, -0.3, x), CHECK(expm1, -0.3, x), CHECK(log, 0.2, x), CHECK(log2, 0.2, x);
  CHECK(log10, 0.2, x), CHECK(log1p, 0.2, x), CHECK(sqrt, 0.2, x), CHECK(cbrt, -0.9, x), CHECK(sin, 0.2, x);
  CHECK(cos, 0.2, x), CHECK(tan, 0.2, x), CHECK(asin, 0.2, x), CHECK(acos, 0.2, x), CHECK(atan, 0.2, x);
  CHECK(sinh, 0.2, x), CHECK(cosh, 0.2, x), CHECK(tanh, 0.2, x), CHECK(asinh, 0.2, x), CHECK(acosh, 1.2, x);
  CHECK(atanh, 0.2, x), CHECK(erf, 0.2, x), CHECK(erfc, 0.2, x), CHECK(floor, -0.3, x), CHECK(ceil, -0.3, x);
  CHECK(round, 0.2, x), CHECK(trunc, 0.7, x), CHECK(abs, -0.3, x), CHECK(fabs, -0.3, x);
  CHECK(tgamma, 1.2, x), CHECK(tgamma, -1.8, x), CHECK(hypot, 0.2, x, 1.0, x), CHECK(fma, 0.2, x, x, 2.0);
}

template <class T>
void check_exponential() {
  using Limits = std::numeric_limits<T>;
  using Pack = of::detail::Pack<T, 1>;
  const auto ours = [](T x) { return of::exp(Pack(x)).get(Pack::lanes - 1); };
  const long double lowest = std::log(static_cast<long double>(Limits::denorm_min())) - 3;
  const long double highest = std::log(static_cast<long double>(Limits::max()));
  constexpr int points = 100'003;
  long double worst = 0;
  for (int n = 0; n < points; ++n) {
    const auto x = static_cast<T>(lowest + (highest - lowest) * n / points);
    const long double exact = std::exp(static_cast<long double>(x));
    const T unit = std::nextafter(static_cast<T>(exact), Limits::infinity()) - static_cast<T>(exact);
    const long double error = std::abs(ours(x) - exact) / unit;
    if (!(error <= worst)) worst = std::isnan(error) ? Limits::infinity() : error;
  }
  EXPECT_LT(worst, 2);
  for (const T x : {T(0), -T(0), Limits::denorm_min()}) EXPECT_EQ(ours(x), 1);
  for (const T x : {T(lowest), T(-1e9), Limits::lowest(), -Limits::infinity()}) EXPECT_EQ(ours(x), 0);
  for (const T x : {T(highest + 1e-4), T(1e9), Limits::max(), Limits::infinity()})
    EXPECT_EQ(ours(x), Limits::infinity());
  EXPECT_TRUE(std::isfinite(ours(T(highest - 1e-4))));
  EXPECT_TRUE(std::isnan(ours(Limits::quiet_NaN())));
}

TEST(Maths, ExponentialFromUnderflowToOverflow) {
  check_exponential<double>();
  check_exponential<float>();
}

template <class T>
void check_hyperbolic_tangent() {
  using Limits = std::numeric_limits<T>;
  using Pack = of::detail::Pack<T, 1>;
  const auto ours = [](T x) { return of::tanh(Pack(x)).get(Pack::lanes - 1); };
  constexpr int points = 100'003;
  long double worst = 0;
  for (int n = 1; n < points; ++n) {
    const long double share = static_cast<long double>(n) / points;
    const long double tiny = std::pow(static_cast<long double>(Limits::denorm_min()), share);
    for (const T x : {T(share), T(25 * share), T(tiny)}) {
      const long double exact = std::tanh(static_cast<long double>(x));
      const T unit = std::nextafter(static_cast<T>(exact), T(2)) - static_cast<T>(exact);
      worst = std::max(worst, std::abs(ours(x) - exact) / unit);
      ASSERT_LE(ours(x), 1);
      ASSERT_EQ(ours(-x), -ours(x));
    }
  }
  EXPECT_LT(worst, 3);
  for (const T x : {T(20), T(1e9), Limits::max(), Limits::infinity()}) EXPECT_EQ(ours(-x), -1);
  EXPECT_TRUE(ours(-T(0)) == 0 && std::signbit(ours(-T(0))));
  EXPECT_TRUE(std::isnan(ours(Limits::quiet_NaN())));
}

TEST(Maths, HyperbolicTangentFromUnderflowToSaturation) {
  check_hyperbolic_tangent<double>();
  check_hyperbolic_tangent<float>();
}

TEST(Maths, FunctionsOfTwoArguments) {
  CHECK(pow, 0.2, x, 2.5), CHECK(pow, -0.9, x, 2.0), CHECK(pow, -0.9, x, -3), CHECK(pow, 0.2, 2, x),
      CHECK(pow, 0.2, x, x);
  CHECK(atan2, 0.2, x, -2), CHECK(atan2, 0.2, 2, x), CHECK(hypot, 0.2, x, 2 * x), CHECK(fmod, 2.2, x, 1),
      CHECK(fmod, 2.2, 7.0, x);
  CHECK(copysign, 0.2, x, -1), CHECK(fmin, 0.2, x, 0.5), CHECK(fmax, 0.2, x, 0.5), CHECK(fmax, 0.2, NAN, x);
}

TEST(Maths, ArithmeticMixesWithEveryBuiltInType) {
  const auto mixed = [](auto x) {
    auto sum = 1U + x * 2L - 0.5F / x;
    sum += 1;
    sum *= x;
    sum /= 2.0L;
    sum -= -x;
    return sum + (x < 1) * x + (x > 0.5) * 3 * x;
  };
  check(
      "mixed", 0.6,
      [&](auto x) {
        decltype(x) result{};
        of::detail::on_every_path(x == x, result, [&](auto& out) { out = mixed(x); });
        return result;
      },
      mixed);
}

TEST(Maths, ConstantHasNoDerivativeEvenWhereTheSlopeIsInfinite) {
  EXPECT_EQ(of::sqrt(Dual(0)).grad[0], 0);
  EXPECT_TRUE(std::isinf(of::sqrt(Dual::variable(0, 0)).grad[0]));
  EXPECT_EQ(of::abs(-1.5), 1.5);
  EXPECT_EQ(of::select(true, 1, 2) / 2, 0.5);
  static_assert(std::is_same_v<decltype(of::exp(1.F)), float>);
}

TEST(Maths, RoughLogarithmAndExponential) {
  for (int n = -300; n <= 300; ++n)
    EXPECT_NEAR(of::detail::rough_log2(std::pow(1.3, n)), n * std::log2(1.3), 0.01);
  for (int n = -300; n <= 300; ++n)
    EXPECT_NEAR(of::detail::rough_log2(std::pow(1.3F, static_cast<float>(n))), n * std::log2(1.3), 0.01);
  for (int n = -10; n <= 10; ++n)
    EXPECT_NEAR(of::detail::rough_exp2(n / 10.0) / std::exp2(n / 10.0), 1, 0.01);
}

}  // namespace number_test
