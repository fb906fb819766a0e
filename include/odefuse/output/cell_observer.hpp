// The source and the observer of `advance`, which read and write the caller's own arrays.
#pragma once

#include <cstddef>
#include <cstdint>

#include "odefuse/core/atomic.hpp"
#include "odefuse/output/resumable.hpp"
#include "odefuse/switching/switch.hpp"

namespace odefuse::detail {

/// `Width` elements for each cell. `data` is null if the caller has left the array out.
template <class X, int Width>
struct CellArray {
  using Element = X;
  static constexpr int width = Width;

  X* data;
  std::ptrdiff_t cell_stride;
  std::ptrdiff_t component_stride;

  ODEFUSE_DETAIL_INLINE X& operator()(std::uint64_t cell, int component = 0) const {
    return data[static_cast<std::ptrdiff_t>(cell) * cell_stride + component * component_stride];
  }
};

inline constexpr int most_cell_arrays = 7;

template <class I>
struct CellArrays {
  using S = ScalarOf<I>;

  CellArray<S, IvpShape<I>::states> y;
  CellArray<const S, IvpShape<I>::parameters> p;
  CellArray<RealOf<S>, 1> step;
  CellArray<Status, 1> status;
  CellArray<S, 1> t_end;
  CellArray<Stats<S>, 1> stats;
  CellArray<std::uint32_t, 1> switches;

  /// Calls `body(name, array, is_input)` for those that the caller gave.
  template <class Body>
  void each_given(Body body) {
    const auto visit = [&](const char* name, auto& array, bool is_input) {
      if (array.data != nullptr) body(name, array, is_input);
    };
    visit("Cells::y is", y, true);
    visit("Cells::p is", p, true);
    visit("Cells::step is", step, true);
    visit("Cells::status is", status, false);
    visit("Cells::t_end is", t_end, false);
    visit("Cells::stats is", stats, false);
    visit("Cells::switches is", switches, true);
  }
};

template <class I>
struct CellSource {
  using Ivp = I;

  CellArrays<I> cells;
  std::uint64_t count;
  ScalarOf<I> t0;
  ScalarOf<I> t1;

  ODEFUSE_DETAIL_INLINE I operator()(std::uint64_t row, std::uint64_t /*index*/) const {
    I ivp;
    fill<Alone>(row, ivp);
    return ivp;
  }

  template <class Team>
  ODEFUSE_DETAIL_INLINE void fill(std::uint64_t row, I& ivp) const {
    each_own<VectorOf<ScalarOf<I>, IvpShape<I>::states, Team>>([&](int i) { ivp.y0[i] = cells.y(row, i); });
    if (!leads<Team>()) return;
    ivp.t0 = t0;
    ivp.t1 = t1;
    each<IvpShape<I>::parameters>([&](int i) { ivp.p[i] = cells.p(row, i); });
  }
};

/// A GPU's kernel counts the failures itself.
template <class Integrator, bool CountsFailures>
struct CellObserver : ResumableObserver {
  static constexpr bool flagged = has_flagged_switch<typename Integrator::Solver>;

  CellArrays<typename Integrator::Ivp> cells;
  unsigned long long* failures;

  ODEFUSE_DETAIL_INLINE void initialise(auto& driver, const auto& /*ivp*/, bool& /*valid*/) const {
    driver.set(driver.lanes.h, cells.step(driver.info.row));
    if constexpr (flagged)
      driver.template state<SwitchFlags>().bits[driver.lane] = cells.switches(driver.info.row);
  }

  ODEFUSE_DETAIL_INLINE void on_finish(auto& driver) const {
    const auto& info = driver.info;
    each_own<decltype(driver.lanes.y)>(
        [&](int i) { cells.y(info.row, i) = lane_of(driver.lanes.y[i], driver.lane); });
    Integrator::Team::meet();  // All have read the cell's step and switches.
    if (!leads<typename Integrator::Team>()) return;
    cells.step(info.row) = next_step(driver);
    cells.status(info.row) = info.status;
    if (cells.t_end.data != nullptr) cells.t_end(info.row) = info.stats.t_end;
    if (cells.stats.data != nullptr) store(cells.stats(info.row), info.stats);
    if constexpr (flagged) cells.switches(info.row) = driver.template state<SwitchFlags>().bits[driver.lane];
    if (CountsFailures && !is_ok(info.status)) add_atomically(*failures, 1);
  }
};

}  // namespace odefuse::detail
