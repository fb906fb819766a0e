// The loop and the driver on a batch of plain numbers.
#pragma once

#include "odefuse/integrate/driver.hpp"
#include "odefuse/integrate/loop.hpp"

namespace odefuse::detail {

/// Lets the one lane take steps of its present leg, while `keep_going` says so and until it halts.
template <class Config, class Batch, int Stride, class KeepGoing>
ODEFUSE_DETAIL_INLINE void step_single_lane(const Config& config, Batch& batch, Arena<Stride> arena,
                                            KeepGoing keep_going) {
  if (batch.lanes.phase == Phase::waiting) batch.lanes.phase = Phase::starting;
  if constexpr (Config::packs > Config::legs) {
    if (batch.info[0].leg >= Config::legs) {
      return config.solver.visit(batch.info[0].leg - Config::legs, [&](const auto& leg) {
        config.observer.go_back(leg, batch, arena, keep_going);
      });
    }
  }
  config.solver.visit(batch.info[0].leg,
                      [&](const auto& leg) { detail::integrate(config, leg, batch, arena, keep_going); });
}

}  // namespace odefuse::detail
