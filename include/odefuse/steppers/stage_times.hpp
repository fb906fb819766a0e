// The times of a step, for what is computed for all of them at once; see `System::foresee`.
#pragma once

#include "odefuse/state/time.hpp"
#include "odefuse/steppers/tableau.hpp"

namespace odefuse::detail {

/// The end of the step, and the nodes of its stages after the first, each once.
template <int Stages>
struct DistinctNodes {
  double nodes[Stages] = {1};
  int count = 1;

  constexpr DistinctNodes(const double (&c)[Stages], int step_stages) {
    for (int stage = 1; stage < step_stages; ++stage) {
      if (number_of(c[stage]) == count) nodes[count++] = c[stage];
    }
  }

  constexpr int number_of(double c) const {
    int n = 0;
    while (n < count && nodes[n] != c) ++n;
    return n;
  }
};

inline constexpr int foreseen_end = 0;

/// The number of a stage's time among those, or -1.
template <class Method, int Stage>
inline constexpr int foreseen_as =
    Stage == 0 || Stage >= Method::step_stages ? -1 : Method::distinct_nodes.number_of(node<Method, Stage>);

template <class Method, int Number>
inline constexpr double foreseen_node = Method::distinct_nodes.nodes[Number];

template <class Method, class V>
ODEFUSE_DETAIL_INLINE Vec<V, Method::stage_times> stage_times(const StepInterval<V>& interval) {
  Vec<V, Method::stage_times> times;
  static_for<Method::stage_times>(
      [&](auto i) { times[i.value] = interval.at(RealOf<V>(+foreseen_node<Method, decltype(i)::value>)); });
  return times;
}

}  // namespace odefuse::detail
