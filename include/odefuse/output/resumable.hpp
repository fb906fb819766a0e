// An observer for a trajectory that a later call will take up where this one ends.
#pragma once

#include "odefuse/integrate/part.hpp"

namespace odefuse::detail {

struct ResumableObserver : Observer {
  template <class V>
  ODEFUSE_DETAIL_INLINE void after_step(const auto& /*leg*/, auto& batch, const auto& /*step*/,
                                        const StepEnd<V>& end) const {
    end.keep_size(end.accepted && end.arrived, batch.lanes.h);
  }

  /// The size with which a finished trajectory should go on. After a failure it is 0, for automatic.
  template <class Driver>
  ODEFUSE_DETAIL_INLINE static typename Driver::T next_step(const Driver& driver) {
    return is_ok(driver.info.status) ? min(driver.get(driver.lanes.h), largest_finite<typename Driver::T>)
                                     : 0;
  }
};

}  // namespace odefuse::detail
