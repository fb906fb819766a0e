// Many small equations behind one functor type, and solves of it that are compiled once for each method and
// backend. The suites in tests/cases then cost no instantiation of their own.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "odefuse/options/options.hpp"
#include "odefuse/results/result.hpp"
#include "tests/support/backends.hpp"

enum class Equation : std::uint8_t {
  decay,        ///< y' = -a y
  gaussian,     ///< y' = -t y
  clock,        ///< y' = 3 t^2
  cubic_decay,  ///< y' = -a y^3
  fenced,       ///< y' = -y for t in [a, b], and NaN elsewhere
  cosine,       ///< y' = cos t
  drain,        ///< y' = -sqrt(y)
  scaleless,    ///< (0, 1, -a y2)
  blow_up,      ///< y' = a y^2
  van_der_pol,  ///< with the damping a
  pulse,        ///< y' = -y + 1000 on [a, b)
  prothero,     ///< y' = -a (y - cos t) - sin t
  robertson,
  kink,       ///< y' = 1 - y sqrt(y y)
  steep,      ///< y' = 1 - sqrt(y), whose Jacobian is infinite at 0
  steeper,    ///< y' = 1 - cbrt(y)
  fading,     ///< y' = 1 - k (y - 1), with k falling from 1e9 to 0 about the time a; y1' = -y1^2
  rounded,    ///< y' = a (1 - exp(y)) + y1 / 1000, whose rounding is coarser than y's; y1' = -y1 / 10
  speeding,   ///< y' = 1 below the level a, and 3 from there on
  two_phase,  ///< prothero with 1e4 before the time a, and y' = -y from there on
  ball,       ///< (y1, -10)
  cycle,      ///< a limit cycle in (y0, y1), and y2' = y2^2 cos t
  branching,  ///< y' = -a y above 1 and -y below, with a loop and a `?:`
};

/// The parameters are a and b.
template <class T>
using ZooIvp = of::Ivp<T, 3, 2>;

struct Zoo {
  Equation equation;

  template <class Time, class Y, class P, class Out>
  ODEFUSE_DETAIL_NOINLINE void operator()(const Time& t, const Y& y, const P& p, Out& dy) const {
    const auto& a = p[0];
    switch (equation) {
      case Equation::decay:
        dy[0] = -a * y[0];
        break;
      case Equation::gaussian:
        dy[0] = -t * y[0];
        break;
      case Equation::clock:
        dy[0] = 3 * t * t;
        break;
      case Equation::cubic_decay:
        dy[0] = -a * y[0] * y[0] * y[0];
        break;
      case Equation::fenced:
        dy[0] = of::select(t >= a && t <= p[1], -y[0], NAN);
        break;
      case Equation::cosine:
        dy[0] = of::cos(t);
        break;
      case Equation::drain:
        dy[0] = -of::sqrt(y[0]);
        break;
      case Equation::scaleless:
        dy = {0, 1, -a * y[2]};
        break;
      case Equation::blow_up:
        dy[0] = a * y[0] * y[0];
        break;
      case Equation::van_der_pol:
        dy = {y[1], a * (1 - y[0] * y[0]) * y[1] - y[0], 0};
        break;
      case Equation::pulse:
        dy[0] = (t >= a && t < p[1] ? 1000 : 0) - y[0];
        break;
      case Equation::prothero:
        dy[0] = -a * (y[0] - of::cos(t)) - of::sin(t);
        break;
      case Equation::robertson:
        dy[0] = 1e4 * y[1] * y[2] - 0.04 * y[0];
        dy[2] = 3e7 * y[1] * y[1];
        dy[1] = -dy[0] - dy[2];
        break;
      case Equation::kink:
        dy[0] = 1 - y[0] * of::sqrt(y[0] * y[0]);
        break;
      case Equation::steep:
        dy[0] = 1 - of::sqrt(y[0]);
        break;
      case Equation::steeper:
        dy[0] = 1 - of::cbrt(y[0]);
        break;
      case Equation::fading:
        dy = {1 - 5e8 * (1 - of::tanh((t - a) / 0.01)) * (y[0] - 1), -y[1] * y[1], 0};
        break;
      case Equation::rounded:
        dy = {a * (1 - of::exp(y[0])) + y[1] / 1000, -y[1] / 10, 0};
        break;
      case Equation::speeding:
        dy[0] = of::select(y[0] < a, 1, 3);
        break;
      case Equation::two_phase:
        if (t < a) {
          dy[0] = -1e4 * (y[0] - of::cos(t)) - of::sin(t);
        } else {
          dy[0] = -y[0];
        }
        break;
      case Equation::ball:
        dy = {y[1], -10, 0};
        break;
      case Equation::cycle: {
        const auto pull = 1 - y[0] * y[0] - y[1] * y[1];
        dy = {pull * y[0] - y[1], pull * y[1] + y[0], y[2] * y[2] * of::cos(t)};
        break;
      }
      case Equation::branching: {
        of::Number<Out> rate = 0;
        for (int turns = 0; turns < a; ++turns) rate += y[0];
        dy[0] = y[0] > 1 ? -rate : -y[0];
        break;
      }
    }
  }
};

enum class Method : std::uint8_t { tsit5, vern7, vern9, kvaerno3, kvaerno5, rodas3, rodas5p };

inline const char* name_of(Method method) {
  constexpr const char* names[] = {"Tsit5", "Vern7", "Vern9", "Kvaerno3", "Kvaerno5", "Rodas3", "Rodas5P"};
  return names[static_cast<int>(method)];
}

inline constexpr Method explicit_methods[] = {Method::tsit5, Method::vern7, Method::vern9};
inline constexpr Method stiff_methods[] = {Method::kvaerno3, Method::kvaerno5, Method::rodas3,
                                           Method::rodas5p};
inline constexpr Method all_methods[] = {Method::tsit5,    Method::vern7,  Method::vern9,  Method::kvaerno3,
                                         Method::kvaerno5, Method::rodas3, Method::rodas5p};

/// A loop over methods that names the method in every failure.
#define FOR_METHODS(method, methods)    \
  for (const Method method : (methods)) \
    if (const testing::ScopedTrace trace(__FILE__, __LINE__, name_of(method)); true)

/// One of the two events of `solve_zoo_events`.
struct ZooEvent {
  enum Kind : std::uint8_t { never, level, moment, two_roots, nan_after, step_down } kind = never;
  double at = 0;
  of::Crossing crossing = of::Crossing::any;
  double restitution = -1;  ///< the first event multiplies y1 by minus this
};

template <class T = double>
struct ZooCall {
  Equation equation;
  std::vector<ZooIvp<T>> ivps;
  std::vector<double> times = {};
  of::Adaptive steps = {.rtol = 1e-8, .atol = 1e-10};
  std::vector<double> jumps = {};
  int threads = 2;
};

struct ZooEvents {
  ZooEvent acting = {};
  ZooEvent stopping = {};
  of::EventOptions limits = {.log_capacity = 200};
  std::vector<double> kicks = {};  ///< times at which y0 gains 1
  std::int64_t path_capacity = 4000;
};

template <class Tag>
of::Result<double, 3> solve_zoo(Method method, const ZooCall<>& call);
template <class Tag>
of::Result<float, 3> solve_zoo_float(Method method, const ZooCall<float>& call);
template <class Tag>
of::Result<double, 3> solve_zoo_fixed(Method method, const ZooCall<>& call, double step);
/// Keeps dense output too.
template <class Tag>
of::Result<double, 3> solve_zoo_events(Method method, const ZooCall<>& call, const ZooEvents& events);
/// A stiff method until the moment a, then an explicit one. After Kvaerno3 there is a third leg from the time
/// b.
template <class Tag>
of::Result<double, 3> solve_zoo_switched(Method stiff, const ZooCall<>& call);

#if defined(ODEFUSE_TEST_CUDA)
using AllBackends = testing::Types<OnCuda>;
#elif defined(ODEFUSE_TEST_CPU_ONLY)
using AllBackends = testing::Types<OnCpu>;
#else
using AllBackends = testing::Types<OnCpu, OnEmulatedGpu>;
#endif
