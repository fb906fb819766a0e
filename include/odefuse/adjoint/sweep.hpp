// The backward pass through the steps of one leg. Like the forward loop it works under a mask, and a lane
// that needs anything else halts.
#pragma once

#include "odefuse/adjoint/transposed_steps.hpp"

namespace odefuse::detail {

/// Undoes steps while `keep_going(running lanes)` says so.
template <class Leg, class T, class Team, class Batch, int Stride, class KeepGoing>
ODEFUSE_DETAIL_INLINE void sweep_back(const Leg& leg, const LegPullbacks<T, Team>& pullbacks, Batch& batch,
                                      Arena<Stride> arena, KeepGoing keep_going) {
  using V = typename Batch::V;
  using Method = typename Leg::Method;
  using View = BackwardView<Leg, Batch, Stride>;
  auto& lanes = batch.lanes;
  auto& progress = adjoint_of(batch.states).progress;
  lanes.set_phase(lanes.phase == Phase::starting, Phase::running);
  pullbacks.whole.template begin<Stride, V>(lanes.p);
  pullbacks.other.template begin<Stride, V>(lanes.p);
  const auto add_products = [&] {
    if constexpr (target_by_parameters<typename Leg::System> == Target::total) {
      V* const by_parameters = adjoint_of(batch.states).by_parameters.data();
      pullbacks.whole.template add_products<Stride>(by_parameters);
      pullbacks.other.template add_products<Stride>(by_parameters);
    }
  };
  Vec<Checkpoint<T>*, lanes_of<V>> tops{};
  each_lane(lanes.phase == Phase::running, [&](int lane) { tops[lane] = progress[lane].stack.peek(); });
  for (;;) {
    const MaskOf<V> active = lanes.phase == Phase::running;
    if (!any(active) || !keep_going(lane_bits(active))) return add_products();
    MaskOf<V> stepping = active;
    if constexpr (Leg::has_mass) {
      const V is_step = from_lanes<V>(
          [&](int lane) { return T(tops[lane] != nullptr && tops[lane]->what == CheckpointKind::step); });
      stepping = active && is_step > 0;
      if (const MaskOf<V> projecting = active && !stepping; any(projecting)) {
        View view(leg, pullbacks, batch, tops, projecting);
        call_noinline_alone<Team>([&] { transpose_projection(view, arena); });
        add_products();
      }
    }
    if (any(stepping)) {
      View view(leg, pullbacks, batch, tops, stepping);
      view.read_step();
      if constexpr (!Method::stiff) {
        transpose_explicit_step<Method>(view, arena);
      } else if constexpr (Method::iterates) {
        transpose_esdirk_step<Method>(view, arena);
      } else {
        transpose_rosenbrock_step<Method>(view, arena);
      }
    }
    // Two programs add to the same totals, in an order that must not depend on the other lanes.
    if constexpr (Method::stiff) add_products();
    each_lane(active, [&](int lane) {
      auto& stack = progress[lane].stack;
      stack.pop(*tops[lane]);
      tops[lane] = stack.peek();
      if (tops[lane] != nullptr && tops[lane]->needs_pack() && tops[lane]->which == Leg::index) return;
      set_lane(lanes.phase, lane, Phase::interrupted);
    });
    if (const MaskOf<V> leaving = active && lanes.phase == Phase::interrupted; any(leaving)) {
      add_products();
      const MaskOf<V> first_round = from_lanes<V>([&](int lane) { return T(progress[lane].round); }) == 0;
      pullbacks.whole.template flush<V, Stride>(leaving, first_round);
      pullbacks.other.template flush<V, Stride>(leaving, first_round);
    }
  }
}

}  // namespace odefuse::detail
