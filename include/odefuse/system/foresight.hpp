// What a team works out once for a step: the terms in t at all of its stage times, which are independent of
// each other.
#pragma once

#include "odefuse/system/team_program.hpp"

namespace odefuse::detail {

/// For plain numbers the passes are inlined, as a step spends most of its time in them.
template <class Team, class T, class S>
ODEFUSE_DETAIL_INLINE void run_passes_of_step(const TeamProgram<T>& program, int stage, S* slots) {
  if constexpr (derivatives_of<S> == 0) {
    run_passes_here<Team>(program, stage, slots);
  } else {
    run_passes<Team>(program, stage, slots);
  }
}

/// Fills a block of slots for each of the `times`. They hold until the program meets another p.
template <class Team, class T, class S, int P, int Count>
ODEFUSE_DETAIL_INLINE void foresee(const TeamProgram<T>& program, S* slots, const Vec<T, Count>& times,
                                   const Vec<S, P>& p) {
  if (take_parameters<Team>(program, slots, p) && leads<Team>())
    slots[program.slot_of_t] = T(not_a_number<T>);
  each<Count, Count>([&](int n) {
    if (leads<Team>()) slots[program.slot_of_t + (n + 1) * program.time_slots] = times[n];
  });
  Team::meet();
  run_passes_of_step<Team>(program, program.of_stage_times, slots);
}

template <class Team, class T, class S>
class Foresight {
 public:
  bool ready;  ///< false unless the program runs, and has its slots in shared memory

  template <int Count, int P>
  ODEFUSE_DETAIL_INLINE Foresight(const TeamProgram<T>& program, bool runs, const Vec<T, Count>& times,
                                  const Vec<S, P>& p)
      : ready(runs && !program.slots.in_workspace),
        program_(program),
        slots_(at_place<S, Team>({program.slots.offset, false})) {
    states_ = slots_ + program.slot_of_p + P;
    if (ready) foresee<Team>(program, slots_, times, p);
  }

  /// dy = f(times[number], y, p)
  template <int N>
  ODEFUSE_DETAIL_INLINE void evaluate(int number, const Spread<S, N, Team>& y, Spread<S, N, Team>& dy) const {
    take_foreseen_time<Team>(program_, slots_, number);
    each_own<decltype(y)>([&](int i) { states_[i] = y[i]; });
    Team::meet();
    run_passes_of_step<Team>(program_, program_.of_y, slots_);
    set_lane(dy, 0, slots_ + program_.first_output);
  }

 private:
  const TeamProgram<T>& program_;
  S* slots_;
  S* states_;
};

}  // namespace odefuse::detail
