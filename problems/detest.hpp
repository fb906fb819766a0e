// The DETEST problems: the 25 non-stiff ones of Hull, Enright, Fellen and Sedgwick 1972, and the 30 stiff
// ones of Enright, Hull and Lindberg 1975 and of Enright and Pryce 1987. States beyond a problem's own stay
// zero.
#pragma once

#include <odefuse/core/math.hpp>

namespace problems::detest {

namespace of = odefuse;

/// Problem 5 of class B is 25. Spans, starts and ends are in data/detest_*.csv.
struct Nonstiff {
  int problem;

  void operator()(auto t, const auto& y, const auto& /*p*/, auto& dy) const {
    const auto& x = y[0];
    const auto& v = y[1];
    const int number = problem % 10;
    switch (problem / 10) {
      case 1:
        dy[0] = number == 1   ? -x
                : number == 2 ? -x * x * x / 2
                : number == 3 ? x * of::cos(t)
                : number == 4 ? x / 4 * (1 - x / 20)
                              : (x - t) / (x + t);
        break;
      case 2:
        small_system(number, y, dy);
        break;
      case 3:
        number == 5 ? planets(y, dy) : chain(number, y, dy);
        break;
      case 4:
        for (int i = 0; i < 2; ++i) {
          dy[i] = y[i + 2];
          dy[i + 2] = -y[i] / of::pow(of::hypot(x, v), 3);
        }
        break;
      default:
        dy[0] = v;
        dy[1] = number == 1   ? -v / (t + 1) - (1 - 0.25 / ((t + 1) * (t + 1))) * x
                : number == 2 ? (1 - x * x) * v - x
                : number == 3 ? x * x * x / 6 - x + 2 * of::sin(2.78535 * t)
                : number == 4 ? 0.032 - 0.4 * v * v
                              : of::sqrt(1 + v * v) / (25 - t);
    }
  }

 private:
  static void small_system(int number, const auto& y, auto& dy) {
    const auto set = [&](const auto& a, const auto& b, const auto& c) {
      dy[0] = a;
      dy[1] = b;
      dy[2] = c;
    };
    const auto r = of::hypot(y[0], y[1]);
    if (number == 1) set(2 * y[0] * (1 - y[1]), y[1] * (y[0] - 1), 0);
    if (number == 2) set(y[1] - y[0], y[0] - 2 * y[1] + y[2], y[1] - y[2]);
    if (number == 3) set(-y[0], y[0] - y[1] * y[1], y[1] * y[1]);
    if (number == 4) set(-y[1] - y[0] * y[2] / r, y[0] - y[1] * y[2] / r, y[0] / r);
    if (number == 5) set(y[1] * y[2], -y[0] * y[2], -0.51 * y[0] * y[1]);
  }

  static void chain(int number, const auto& y, auto& dy) {
    const int last = number == 4 ? 50 : 9;
    for (int i = 0; i < last; ++i) {
      const int rate = number == 2 ? i + 1 : 1;
      dy[i] -= rate * y[i];
      dy[i + 1] += rate * y[i];
      if (number < 3) continue;
      dy[i] += y[i + 1] - y[i];
      if (i + 1 == last) dy[last] -= 2 * y[last];
    }
  }

  /// The five outer planets about the Sun.
  static void planets(const auto& y, auto& dy) {
    constexpr double gravity = 2.95912208286;
    constexpr double sun = 1.00000597682;
    constexpr double mass[] = {9.54786104043e-4, 2.85583733151e-4, 4.37273164546e-5, 5.17759138449e-5,
                               2.77777777778e-6};
    const auto pull = [&](int j, double weight, auto gap) {
      const auto cube = of::pow(of::hypot(gap(0), gap(1), gap(2)), 3);
      for (int i = 0; i < 3; ++i) dy[15 + 3 * j + i] += gravity * weight * gap(i) / cube;
    };
    for (int j = 0; j < 5; ++j) {
      for (int i = 0; i < 3; ++i) dy[3 * j + i] = y[15 + 3 * j + i];
      for (int k = 0; k < 5; ++k) {
        pull(j, k == j ? sun + mass[j] : mass[k], [&](int i) { return -y[3 * k + i]; });
        if (k != j) pull(j, mass[k], [&](int i) { return y[3 * k + i] - y[3 * j + i]; });
      }
    }
  }
};

struct Stiff {
  int problem;

  void operator()(auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) const {
    const auto set = [&](const auto&... slopes) {
      int i = 0;
      ((dy[i++] = slopes), ...);
    };
    const auto &a = y[0], &b = y[1], &c = y[2], &d = y[3], &e = y[4];
    switch (problem) {
      case 11:
        return set(-0.5 * a, -b, -100 * c, -90 * d);
      case 12:
        for (int i = 1; i < 8; ++i) dy[i] = y[i - 1] - 2 * y[i] + y[i + 1];
        dy[8] = 1000 * (y[7] - 2 * y[8] + 1);
        return set(900 * (b - 2 * a));
      case 13:
        return set(-1e4 * a + 100 * b - 10 * c + d, -1000 * b + 10 * (c - d), 10 * d - c, -0.1 * d);
      case 14:
        for (int i = 0; i < 10; ++i) dy[i] = -of::pow(i + 1.0, 5) * y[i];
        return;
      case 21:
        return set(b - a, -100 * a - b, d - 100 * c, -1e4 * c - 100 * d);
      case 22:
      case 23:
      case 24:
      case 25: {
        const double turn = of::Vec{3, 8, 25, 100}[problem - 22];
        return set(turn * b - 10 * a, -turn * a - 10 * b, -4 * c, -d, -0.5 * e, -0.1 * y[5]);
      }
      case 31:
        return set(b * b + c * c + d * d - a, 10 * (c * c + d * d - b), 40 * (d * d - c), 2 - 100 * d);
      case 32:
      case 33:
      case 34:
      case 35: {
        const double gain = of::Vec{0.1, 1.0, 10.0, 20.0}[problem - 32];
        return set(2 - a, gain * a * a - 10 * b, 4 * gain * (a * a + b * b) - 40 * c,
                   10 * gain * (a * a + b * b + c * c) - 100 * d);
      }
      case 41:
        return set(0.2 * (b - a), 10 * a - (60 - c / 8) * b + c / 8, 1);
      case 42:
        return set(0.01 * b * c - 0.04 * a, 400 * a - 100 * b * c - 3000 * b * b, 30 * b * b);
      case 43:
        return set(c - 100 * a * b, c + 2 * d - 100 * a * b - 2e4 * b * b, 100 * a * b - c, 1e4 * b * b - d);
      case 44:
        return set(-0.013 * a - 1000 * a * c, -2500 * b * c, -0.013 * a - 1000 * a * c - 2500 * b * c);
      case 45:
        return set(0.01 - (0.01 + a + b) * (1 + (a + 1000) * (a + 1)), 0.01 - (0.01 + a + b) * (1 + b * b));
      case 46:
        set(1e8 * c * (1 - a) - a, 3e7 * c * (1 - b) - 10 * b);
        dy[2] = -dy[0] - dy[1];
        return;
      case 51:
        return set(b, c, d,
                   (a * a - of::sin(a) - 1e8) * a + (b * c / (a * a + 1) - 4e6) * b + (1 - 6e4) * c +
                       (10 * of::exp(-d * d) - 400) * d + 1);
      case 52:
        return set(b, 5 * (1 - a * a) * b - a);
      case 53:
        return set(65 * b - (55 + c) * a, 0.0785 * (a - b), 0.1 * a);
      case 54: {  // Krogh's problem, which is decoupled in the variables z = U y, where U = 1/2 - I is its
                  // own inverse.
        const auto half = (a + b + c + d) / 2;
        const auto p = half - a, q = half - b, r = half - c, s = half - d;
        set((p * p - q * q) / 2 + 10 * (p + q), p * q + 10 * (q - p), r * (r - 1000), s * (s - 0.01));
        const auto sum = (dy[0] + dy[1] + dy[2] + dy[3]) / 2;
        return set(sum - dy[0], sum - dy[1], sum - dy[2], sum - dy[3]);
      }
      case 55:
        set(-7.89e-10 * a - 1.1e7 * a * c, 7.89e-10 * a - 1.13e9 * b * c, 0, 1.1e7 * a * c - 1130 * d);
        dy[2] = dy[1] - dy[3];
        return;
      case 61: {
        const auto rate = 0.006 * of::exp(20.7 - 15000 / a);
        return set(1.3 * (c - a) + 10400 * rate * b, 1880 * (d - b * (1 + rate)), 1752 - 269 * c + 267 * a,
                   0.1 + 320 * b - 321 * d);
      }
      case 62:
        return set(294 * b - a * (1 + b), a * (1 - b) / 98 - 3 * b);
      case 63:
        return set(10 * c - 1e7 * a * b, 10 * (c + d) - 1e7 * b * (a + e),
                   1e7 * a * b - 10010 * c + 0.001 * d, 1e4 * c - 10.001 * d + 1e7 * b * e,
                   10 * d - 1e7 * b * e);
      case 64:
        return set(77.27 * (b + a * (1 - b - 8.375e-6 * a)), (c - b * (1 + a)) / 77.27, 0.161 * (a - c));
      default:
        set(0, 2e7 * d - 3e11 * a * b, 1e8 * d - 9e11 * a * c);
        dy[0] = dy[1] + dy[2];
        dy[3] = -dy[0];
    }
  }
};

}  // namespace problems::detest
