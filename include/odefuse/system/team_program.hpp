// Runs a program of the recorded graph on a team: it fills the slots of the inputs, and runs the stages that
// those have outdated.
#pragma once

#include "odefuse/system/team_passes.hpp"

namespace odefuse::detail {

/// Where each worker has some memory of its own: the start of that of all threads, or a place in a team's.
template <class Team>
using WorkerMemory = std::conditional_t<is_team<Team>, TeamPlace, void*>;

/// The running worker's, which has `bytes`.
template <class Team, int Stride>
ODEFUSE_DETAIL_INLINE char* own_memory(const WorkerMemory<Team>& memory, [[maybe_unused]] std::size_t bytes) {
  if constexpr (is_team<Team>) {
    return at_place<char, Team>(memory);
  } else {
    return static_cast<char*>(memory) + this_thread<Stride>() * bytes;
  }
}

template <class T, class Team>
using ProgramOf = std::conditional_t<is_team<Team>, TeamProgram<T>, Program<T>>;

/// Runs the stage of p if that has changed, and says so.
template <class Team, class X, class T, class S, int P>
ODEFUSE_DETAIL_INLINE bool take_parameters(const TeamProgram<T>& program, X* slots, const Vec<S, P>& p) {
  using Layout = TeamProgram<T>;
  Team::meet();
  bool changed = differs(slots[Layout::slot_of_one], X(1));
  if constexpr (P <= small_size) {
    each<P>([&](int i) { changed |= differs(slots[Layout::slot_of_p + i], program_input<X>(p[i])); });
  } else {
    each_shared<Team>(0, P, [&](int i) {
      changed = changed || differs(slots[Layout::slot_of_p + i], program_input<X>(p[i]));
    });
    team_any<Team>(changed);
  }
  if (!changed) return false;
  Team::meet();
  if (leads<Team>()) {
    slots[Layout::slot_of_one] = X(1);
    each<P>([&](int i) { slots[Layout::slot_of_p + i] = program_input<X>(p[i]); });
  }
  Team::meet();
  run_passes<Team>(program, Layout::of_p, slots);
  return true;
}

/// Makes time `number` of the last `foresee` the present one.
template <class Team, class X, class T>
ODEFUSE_DETAIL_INLINE void take_foreseen_time(const TeamProgram<T>& program, X* slots, int number) {
  const auto copy = [&](int n) {
    slots[program.slot_of_t + n] = slots[program.slot_of_t + (number + 1) * program.time_slots + n];
  };
  if (Team::member() < program.time_slots) copy(Team::member());
  if (program.time_slots > Team::size) each_shared<Team>(Team::size, program.time_slots, copy);
}

/// Gets ready for the stage of y, and returns the slots. `write_states(first slot)` gives y. If `X` has no
/// derivatives, those of p are ignored. `foreseen` is the number of `t` among the times of the last
/// `foresee`, or negative.
template <class Team, class X, class T, class S, int P, class Write>
ODEFUSE_DETAIL_INLINE X* enter_program(const TeamProgram<T>& program, const T& t, const Vec<S, P>& p,
                                       int foreseen, Write write_states) {
  X* const slots = at_place<X, Team>(program.slots);
  X* const of_time = slots + program.slot_of_t;
  if (foreseen >= 0) {
    take_foreseen_time<Team>(program, slots, foreseen);
  } else if (take_parameters<Team>(program, slots, p) || differs(of_time[0], X(t))) {
    Team::meet();
    if (leads<Team>()) of_time[0] = X(t);
    Team::meet();
    run_passes<Team>(program, program.of_t, slots);
  }
  write_states(slots + program.slot_of_p + P);
  Team::meet();
  return slots;
}

template <class X, class T, class S, int N, int P, class Team>
ODEFUSE_DETAIL_INLINE X* enter_program(const TeamProgram<T>& program, const T& t, const Spread<S, N, Team>& y,
                                       const Vec<S, P>& p) {
  return enter_program<Team, X>(program, t, p, -1, [&](X* states) {
    each_own<decltype(y)>([&](int i) { states[i] = program_input<X>(y[i]); });
  });
}

/// For a program that writes a vector, which it does to slots.
template <class T, class S, int N, int P, class Team>
ODEFUSE_DETAIL_INLINE void run_program(const TeamProgram<T>& program, const T& t, const Spread<S, N, Team>& y,
                                       const Vec<S, P>& p, Spread<S, N, Team>& out) {
  S* const slots = enter_program<S>(program, t, y, p);
  run_passes<Team>(program, program.of_y, slots);
  set_lane(out, 0, slots + program.first_output);
}

/// For one that writes a matrix of `size` entries.
template <class T, class S, int N, int P, class Team>
ODEFUSE_DETAIL_INLINE void run_program(const TeamProgram<T>& program, const T& t, const Spread<S, N, Team>& y,
                                       const Vec<S, P>& p, T* matrix, int size) {
  Team::meet();
  if (program.outputs < size) each_shared<Team>(0, size, [&](int n) { matrix[n] = 0; });
  run_passes<Team>(program, program.of_y, enter_program<T>(program, t, y, p), matrix);
}

}  // namespace odefuse::detail
