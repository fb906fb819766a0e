// One CPU thread's part of a solve: it keeps the lanes of its packs busy.
//
// Each leg has a pack of its own, and for a gradient a second one for the way back. A trajectory that
// finishes a leg waits where it is until the next leg's pack has a lane that is not running, and then swaps
// with it. So either the first pack can be refilled or a later one is full, and the thread always has a full
// pack to advance until the ensemble runs out.
#pragma once

#include <algorithm>
#include <bit>
#include <limits>

#include "odefuse/backend/numbering.hpp"
#include "odefuse/cpu/cell_exchange.hpp"
#include "odefuse/cpu/scheduling.hpp"
#include "odefuse/graph/legs.hpp"
#include "odefuse/integrate/driver.hpp"
#include "odefuse/integrate/loop.hpp"
#include "odefuse/options/progress.hpp"
#include "odefuse/scalar/pack.hpp"

namespace odefuse::detail {

/// Refilling costs about one explicit step of the pack, or a quarter of a stiff one. So halted lanes stay
/// idle until they have lost that much.
struct RefillPolicy {
  static constexpr int starts_per_stiff_step = 4;

  unsigned started;
  int allowed;  ///< steps of idle lanes
  int steps;    ///< after which the loop returns in any case

  ODEFUSE_DETAIL_INLINE bool operator()(unsigned running) {
    for (unsigned idle = started ^ running; idle != 0; idle &= idle - 1) --allowed;
    return allowed > 0 && steps-- > 0;
  }
};

/// A step of a small system is one long chain of dependent operations, so two vectors run side by side.
/// Many derivatives, or any in a long function, give the core enough independent work without that. A
/// recorded system gains likewise in the substitutions of its LU, while two vectors fit a cache line and a
/// step fits the first cache.
template <class Config>
constexpr int vectors_in_pack() {
  constexpr int most_recorded_states = 32;
  constexpr int derivatives = derivatives_of<typename Config::Scalar>;
  if (Config::P > most_inlined_parameters && derivatives > 0) return 1;
  if (Config::N <= small_size) return Config::N * derivatives <= small_size ? 2 : 1;
  const bool fits =
      Config::N <= most_recorded_states && derivatives == 0 && vector_bytes <= cache_line_bytes / 2;
  return fits && has_recorded_leg<typename Config::Solver>() ? 2 : 1;
}

template <class Config>
using PackFor = Pack<typename Config::T, vectors_in_pack<Config>()>;

template <class Config, class Source, class V>
class Worker {
  using Batch = detail::Batch<Config, V>;
  using T = typename Config::T;
  using Exchange = CellExchange<Config, Source, V>;
  static constexpr int packs = Config::packs;
  /// The most calls of `renew` between two looks at the monitor. There are none while helpers may be
  /// recruited.
  static constexpr int most_renewals = 32;

 public:
  static constexpr int width = lanes_of<V>;

  Worker(const Config& config, const Source& source, const Numbering& numbering, WorkQueue& queue,
         char* arena)
      : cells_(config, source),
        config_(config),
        source_(source),
        numbering_(numbering),
        queue_(queue),
        arena_{arena, 0} {}

  /// Only the calling thread of a solve has a `recruiter`.
  void run(Monitor& monitor, Recruiter* recruiter) {
    while (!monitor.abandon.load(std::memory_order_relaxed)) {
      for (Batch& batch : batches_) handle_halt(batch);
      do {
        if constexpr (packs > 1) sort_lanes();
      } while (refill());
      monitor.advance(std::exchange(finished_, 0));

      int fullest = 0;
      for (int leg = 1; leg < packs; ++leg)
        fullest = std::popcount(busy(leg)) >= std::popcount(busy(fullest)) ? leg : fullest;
      if (busy(fullest) == 0) return;
      if (!std::exchange(padded_[fullest], true))
        pad_vacant_lanes(batches_[fullest], lowest_bit(busy(fullest)));
      const int steps = recruiter ? Recruiter::steps_between_reviews : std::numeric_limits<int>::max();
      each_leg(config_.solver, [&]<class Leg>(const Leg& leg) {
        constexpr int allowed =
            Leg::Method::stiff ? std::max(width / RefillPolicy::starts_per_stiff_step, 1) : width;
        if (Leg::index == fullest)
          advance(config_, leg, batches_[Leg::index], arena_, {busy(fullest), allowed, steps}, *this,
                  recruiter ? 0 : most_renewals);
        if constexpr (packs > Config::legs) {
          if (Config::legs + Leg::index == fullest)
            go_back(config_, leg, batches_[fullest], arena_, {busy(fullest), allowed, steps});
        }
      });
      if (recruiter && !recruiter->review(taken_)) recruiter = nullptr;
    }
    for (Batch& batch : batches_) handle_halt(batch);
    monitor.advance(finished_);
  }

 private:
  static T phase_of(const Batch& batch, int lane) { return lane_of(batch.lanes.phase, lane); }

  unsigned busy(int leg) const {
    return lane_bits(batches_[leg].lanes.phase == Phase::starting ||
                     batches_[leg].lanes.phase == Phase::running);
  }

  template <class Leg>
  ODEFUSE_DETAIL_HOST_NOINLINE ODEFUSE_DETAIL_FLATTEN static void advance(const Config& __restrict config,
                                                                          const Leg& leg,
                                                                          Batch& __restrict batch,
                                                                          Arena<1> arena, RefillPolicy policy,
                                                                          Worker& worker, int renewals) {
    do {
      integrate(config, leg, batch, arena, policy);
    } while (Exchange::possible && renewals-- > 0 && worker.renew(config, batch));
  }

  template <class Leg>
  ODEFUSE_DETAIL_HOST_NOINLINE ODEFUSE_DETAIL_FLATTEN static void go_back(
      const Config& config, const Leg& leg, Batch& __restrict batch, Arena<1> arena, RefillPolicy policy) {
    config.observer.go_back(leg, batch, arena, policy);
  }

  /// Replaces a pack of cells that have all arrived by the next, and says whether it did. All else is left to
  /// `handle_halt` and `refill`.
  ODEFUSE_DETAIL_HOST_NOINLINE ODEFUSE_DETAIL_FLATTEN bool renew([[maybe_unused]] const Config& config,
                                                                 [[maybe_unused]] Batch& batch) {
    if constexpr (Exchange::possible) {
      constexpr unsigned all = Exchange::all_lanes;
      if (lane_bits(batch.lanes.phase == Phase::arrived) != all || cells_.release(config, batch) == 0)
        return false;
      finished_ += width;
      if (range_.next == range_.end) range_ = queue_.deal();
      if (range_.end - range_.next >= width && cells_.admit(config, batch, {all, range_.next}) == 0) {
        range_.next += width;
        taken_ += width;
        return true;
      }
      batch.lanes.phase = Phase::vacant;
    }
    return false;
  }

  ODEFUSE_DETAIL_HOST_NOINLINE void handle_halt(Batch& batch) {
    if constexpr (Exchange::possible) finished_ += std::popcount(cells_.release(config_, batch));
    for (unsigned halted = lane_bits(batch.lanes.phase >= Phase::arrived); halted != 0;
         halted &= halted - 1) {
      const int lane = lowest_bit(halted);
      if constexpr (Exchange::possible) cells_.show_to_driver(batch, lane);
      DriverOf<Config, Batch>(config_, batch, lane).handle_halt();
      if (phase_of(batch, lane) != Phase::vacant) continue;
      ++finished_;
      queue_.note_finished(batch.info[lane].row, batch.info[lane].stats.rhs_calls);
    }
  }

  /// Deals trajectories to the vacant lanes of the first pack. Says whether to come again, as some of those
  /// may have finished at once, or move to other packs.
  ODEFUSE_DETAIL_HOST_NOINLINE bool refill() {
    Batch& batch = batches_[0];
    const std::uint64_t taken = taken_;
    const std::uint64_t finished = finished_;
    for (unsigned vacant = lane_bits(batch.lanes.phase == Phase::vacant); vacant != 0 && !exhausted_;) {
      if (range_.next == range_.end) range_ = queue_.deal();
      exhausted_ = range_.next == range_.end;
      if (exhausted_) break;
      const Deal deal = range_.deal_to(vacant);
      vacant ^= deal.lanes;
      taken_ += std::popcount(deal.lanes);
      unsigned left = deal.lanes;
      if constexpr (Exchange::possible) left = cells_.admit(config_, batch, deal);
      for (; left != 0; left &= left - 1) {
        const int lane = lowest_bit(left);
        const std::uint64_t row = deal.row_of(lane);
        const std::uint64_t index = numbering_.index(row);
        DriverOf<Config, Batch>(config_, batch, lane).initialise(row, index, source_(row, index));
        if (phase_of(batch, lane) == Phase::vacant) ++finished_;
      }
    }
    return (packs > 1 && taken_ != taken) || finished_ != finished;
  }

  /// Starts every waiting trajectory whose leg's pack has room.
  void sort_lanes() {
    for (int from = 0; from < packs; ++from) {
      Batch& batch = batches_[from];
      for (int lane = 0; lane < width; ++lane) {
        while (phase_of(batch, lane) == Phase::waiting) {
          const int to = batch.info[lane].leg;
          const auto free = to == from ? 1U << lane : ~busy(to) & ((std::uint64_t{1} << width) - 1);
          if (free == 0) break;
          set_lane(batch.lanes.phase, lane, Phase::starting);
          if (to == from) break;
          const int target = lowest_bit(free);
          // A lane that gets nothing in return keeps what it had, as padding.
          const bool swaps = phase_of(batches_[to], target) != Phase::vacant;
          LaneMove<V>{lane, target, swaps}(batch, batches_[to]);
          if (!swaps) set_lane(batch.lanes.phase, lane, Phase::vacant);
        }
      }
    }
  }

  /// Vacant lanes are computed too. Zeros there could divide by zero, or slow down vector maths.
  static void pad_vacant_lanes(Batch& batch, int model) {
    for (int lane = 0; lane < width; ++lane) {
      if (phase_of(batch, lane) == Phase::vacant) copy_as_padding(batch, model, batch, lane);
    }
  }

  static void copy_as_padding(Batch& from, int model, Batch& to, int lane) {
    LaneMove<V>{model, lane, false}(from, to);
    set_lane(to.lanes.phase, lane, Phase::vacant);
  }

  Batch batches_[packs] = {};
  Exchange cells_;
  const Config& config_;
  const Source& source_;
  Numbering numbering_;
  DearestFirst queue_;
  Arena<1> arena_;
  WorkQueue::Range range_;
  std::uint64_t taken_ = 0;
  std::uint64_t finished_ = 0;
  bool exhausted_ = false;
  bool padded_[packs] = {};
};

}  // namespace odefuse::detail
