// Takes one trajectory of a gradient forward, and then back through its checkpoints.
//
// When the backward pass comes to checkpoints that were overwritten, the forward pass is repeated up to
// there. A round is both passes with one direction of the probe (probe.hpp).
#pragma once

#include "odefuse/adjoint/probe.hpp"
#include "odefuse/adjoint/transposed_halts.hpp"

namespace odefuse::detail {

/// It stands in for a `Driver`. A lane on its way back has the leg `Config::legs` + that of the forward pass.
template <class Config, class Batch>
class GradientDriver {
  using S = typename Config::Scalar;
  using T = typename Config::T;
  static constexpr int N = Config::N;
  static constexpr int P = Config::P;
  using Team = typename Config::Team;
  using State = VectorOf<T, N, Team>;
  using Input = Inputs<N, P>;

 public:
  ODEFUSE_DETAIL_INLINE GradientDriver(const Config& config, Batch& batch, int lane)
      : forward_(config, batch, lane),
        adjoint_(adjoint_of(batch.states)),
        progress_(adjoint_.progress[lane]) {}

  ODEFUSE_DETAIL_INLINE void initialise(std::uint64_t row, std::uint64_t index, const Ivp<T, N, P>& ivp) {
    progress_ = {};
    progress_.memory = forward_.config.observer.pool.take();
    forward_.info.row = row;
    forward_.info.index = index;
    each_input([&](int n) { Input::of(memory().given, n) = Input::of(ivp, n); });
    probe().aim_at_all();
    begin_round();
    go_forward();
  }

  ODEFUSE_DETAIL_INLINE void handle_halt() {
    if (forward_.info.leg < Config::legs) {
      forward_.handle_halt();
      if (!forward_.finished() || !turn()) return;
    }
    auto& stack = progress_.stack;
    Checkpoint<T>* top = stack.peek();
    for (; top != nullptr && !(top->needs_pack() && needs_sweep(*top)); top = stack.peek()) {
      if (!top->needs_pack()) undo_halt(top);
      stack.pop(*top);
    }
    if (top != nullptr) {
      forward_.info.leg = Config::legs + top->which;
      return forward_.set(forward_.lanes.phase, Phase::waiting);
    }
    if (stack.top > 0) {
      stack = {stack.ring, 0, 0, stack.top, 0};
      ++progress_.repeats;
    } else if (!conclude_round()) {
      return;
    }
    go_forward();
  }

 private:
  ODEFUSE_DETAIL_INLINE HaltMemory<S, N, P>& memory() const { return *progress_.memory; }

  ODEFUSE_DETAIL_INLINE Probe<Config, Batch> probe() { return {forward_, progress_}; }

  template <class Body>
  ODEFUSE_DETAIL_INLINE static void each_input(Body body) {
    each_input_shared<Input, Team>(body);
  }

  ODEFUSE_DETAIL_INLINE Record<S>& record() const {
    return *forward_.config.observer.out.template at<Record<S>>(Column::records, forward_.info.row);
  }

  ODEFUSE_DETAIL_INLINE Ivp<T, N, P>& gradient() const {
    return forward_.config.observer.gradient(forward_.info.row);
  }

  /// A leg without a mass matrix has nothing to project.
  ODEFUSE_DETAIL_INLINE bool needs_sweep(const Checkpoint<T>& top) const {
    bool work = top.what == CheckpointKind::step;
    forward_.config.solver.visit(top.which,
                                 [&]<class Leg>(const Leg& /*leg*/) { work = work || Leg::has_mass; });
    return work;
  }

  ODEFUSE_DETAIL_INLINE void undo_halt(Checkpoint<T>* top) {
    write_row(memory().by_state.data(), adjoint_.by_state, forward_.lane);
    change_as_leader<Team>([&] { HaltTransposer<Config>::undo(forward_.config, memory(), top); });
    set_lane(adjoint_.by_state, forward_.lane, memory().by_state);
  }

  ODEFUSE_DETAIL_INLINE void begin_round() {
    progress_.stack = {forward_.config.observer.pool.ring_of(progress_.memory), 0, 0, INT64_MAX, 0};
    progress_.repeats = 0;
    progress_.by_probe = progress_.probe_scale = 0;
    each_input([&](int n) { Input::of(memory().by_inputs, n) = 0; });
    if (leads<Team>()) memory().by_time = memory().by_excitations = 0;
    set_lane(adjoint_.by_state, forward_.lane, State{});
    set_lane(adjoint_.by_slope, forward_.lane, State{});
    set_lane(adjoint_.by_parameters, forward_.lane, VectorOf<T, P, Team>{});
  }

  ODEFUSE_DETAIL_INLINE void go_forward() {
    each_input([&](int n) {
      S& seeded = Input::of(memory().seeded, n);
      seeded = Input::of(memory().given, n);
      seeded.grad[0] = Input::of(memory().direction, n);
    });
    forward_.initialise(forward_.info.row, forward_.info.index, memory().seeded);
    if (forward_.finished()) {
      keep_record();
      finish(progress_.status);
    } else {
      forward_.set(forward_.lanes.phase, Phase::waiting);
    }
  }

  ODEFUSE_DETAIL_INLINE void keep_record() {
    progress_.status = forward_.info.status;
    if (leads<Team>()) memory().record = record();
  }

  /// At the end of a forward pass. Returns false if there is nothing to go back for.
  ODEFUSE_DETAIL_INLINE bool turn() {
    auto& stack = progress_.stack;
    if (progress_.repeats == 0 && progress_.round == 0) keep_record();
    const bool complete = progress_.repeats == 0 ? is_ok(forward_.info.status) : stack.top == stack.limit;
    if (progress_.refused || !complete) {
      finish(is_ok(progress_.status) ? Status::no_gradient : progress_.status);
      return false;
    }
    if (progress_.round > 0 && probe().confirms(probe().compare(gradient()))) {
      finish(progress_.status);
      return false;
    }
    if (leads<Team>()) record().status = Status::not_run;  // in case the solve is cancelled
    stack.floor = stack.top - stack.ring->layout.capacity();
    return true;
  }

  /// Returns true if it has begun another. A later round replaces only the derivatives by the inputs that it
  /// moved.
  ODEFUSE_DETAIL_INLINE bool conclude_round() {
    Ivp<T, N, P>& sums = memory().by_inputs;
    each_own<State>([&](int i) { sums.y0[i] += forward_.get(adjoint_.by_state[i]); });
    each_own<VectorOf<T, P, Team>>([&](int j) { sums.p[j] += forward_.get(adjoint_.by_parameters[j]); });
    each_input([&](int n) {
      if (progress_.round == 0 || Input::of(memory().direction, n) != 0)
        Input::of(gradient(), n) = Input::of(sums, n);
    });
    const auto found = probe().compare(sums);
    if (progress_.round == 0) progress_.loss_scale = probe().scale_of_loss(found);
    const bool sound = isfinite(found.scale) && probe().allows(found);
    const bool faint = sound && probe().aim_at_faint(gradient(), progress_.loss_scale);
    if (faint && ++progress_.round < ProbeTuning::most_rounds) {
      begin_round();
      return true;
    }
    finish(sound && !faint         ? progress_.status
           : isfinite(found.scale) ? Status::no_gradient
                                   : Status::non_finite);
    return false;
  }

  ODEFUSE_DETAIL_INLINE void finish(Status status) {
    forward_.info.status = status;
    if (leads<Team>()) {
      memory().record.status = status;
      record() = memory().record;
    }
    if (!is_ok(status)) each_input([&](int n) { Input::of(gradient(), n) = not_a_number<T>; });
    forward_.config.observer.pool.give_back(progress_.memory);
    forward_.set(forward_.lanes.phase, Phase::vacant);
  }

  Driver<Config, Batch> forward_;
  AdjointState<S, N, P, typename Batch::V, Team>& adjoint_;
  GradientProgress<S, N, P, Team>& progress_;
};

}  // namespace odefuse::detail
