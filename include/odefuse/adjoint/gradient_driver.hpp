// Takes one trajectory of a gradient forward, and then back through its checkpoints.
//
// The forward pass carries one derivative, the probe, in a direction that moves every y0 and p. So its steps
// resolve the derivatives, even where the solution is at rest, and at the end the gradient must reproduce it.
// When the backward pass comes to checkpoints that were overwritten, the forward pass is repeated up to
// there.
#pragma once

#include "odefuse/adjoint/transposed_halts.hpp"
#include "odefuse/core/irregular.hpp"
#include "odefuse/integrate/driver.hpp"

namespace odefuse::detail {

struct ProbeTuning {
  /// The two derivatives along the probe may differ by this many rtols of the size of their terms.
  static constexpr double most_mismatch = 1e3;
  static constexpr double least_allowance = 16;    ///< for that, in root epsilons
  static constexpr double fixed_allowance = 1e-2;  ///< at fixed steps
};

/// It stands in for a `Driver`. A lane on its way back has the leg `Config::legs` + that of the forward pass.
template <class Config, class Batch>
class GradientDriver {
  using S = typename Config::Scalar;
  using T = typename Config::T;
  static constexpr int N = Config::N;
  static constexpr int P = Config::P;
  static constexpr int stride = Config::Output::stride;

 public:
  ODEFUSE_DETAIL_INLINE GradientDriver(const Config& config, Batch& batch, int lane)
      : forward_(config, batch, lane),
        adjoint_(adjoint_of(batch.states)),
        progress_(adjoint_.progress[lane]) {}

  ODEFUSE_DETAIL_INLINE void initialise(std::uint64_t row, std::uint64_t index, const Ivp<T, N, P>& ivp) {
    const auto& pool = forward_.config.observer.pool;
    progress_ = {};
    progress_.ivp = ivp;
    progress_.stack = {pool.template take<stride>(), pool.capacity, 0, 0, INT64_MAX, 0};
    set_lane(adjoint_.by_state, forward_.lane, Vec<T, N>{});
    set_lane(adjoint_.by_slope, forward_.lane, Vec<T, N>{});
    set_lane(adjoint_.by_initial, forward_.lane, Vec<T, N>{});
    set_lane(adjoint_.by_parameters, forward_.lane, Vec<T, P>{});
    forward_.info.row = row;
    forward_.info.index = index;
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
      if (!top->needs_pack())
        HaltTransposer<Config, Batch>(forward_.config, forward_.batch, forward_.lane).undo(top);
      stack.pop(*top);
    }
    if (top != nullptr) {
      forward_.info.leg = Config::legs + top->which;
      forward_.set(forward_.lanes.phase, Phase::waiting);
    } else if (stack.top > 0) {
      stack = {stack.memory, stack.capacity, 0, 0, stack.top, 0};
      ++progress_.repeats;
      go_forward();
    } else {
      conclude();
    }
  }

 private:
  ODEFUSE_DETAIL_INLINE Record<S>& record() const {
    return *forward_.config.observer.out.template at<Record<S>>(Column::records, forward_.info.row);
  }

  /// A leg without a mass matrix has nothing to project.
  ODEFUSE_DETAIL_INLINE bool needs_sweep(const Checkpoint<T>& top) const {
    bool work = top.what == CheckpointKind::step;
    forward_.config.solver.visit(top.which,
                                 [&]<class Leg>(const Leg& /*leg*/) { work = work || Leg::has_mass; });
    return work;
  }

  /// Each input moves by about its own size or, for a state, by the size below which atol governs it.
  ODEFUSE_DETAIL_INLINE Ivp<S, N, P> probed() const {
    const Ivp<T, N, P>& ivp = progress_.ivp;
    const auto seeded = [](T x, T size, int n) {
      const T spread = irregular<T>(n);
      return S(x, {(size >= tiny<T> / (epsilon<T> * epsilon<T>) ? size : 1) *
                   (spread + copysign(T(1), spread)) / 2});
    };
    Ivp<S, N, P> seeds{ivp.t0, ivp.t1};
    for (int i = 0; i < N; ++i)
      seeds.y0[i] = seeded(ivp.y0[i], abs(ivp.y0[i]) + absolute_size(forward_.config.solver, i), i);
    for (int j = 0; j < P; ++j) seeds.p[j] = seeded(ivp.p[j], abs(ivp.p[j]), N + j);
    return seeds;
  }

  ODEFUSE_DETAIL_INLINE void go_forward() {
    forward_.initialise(forward_.info.row, forward_.info.index, probed());
    if (forward_.finished()) {
      progress_.record = record();
      finish(record().status);
    } else {
      forward_.set(forward_.lanes.phase, Phase::waiting);
    }
  }

  /// At the end of a forward pass. Returns false if there is nothing to go back for.
  ODEFUSE_DETAIL_INLINE bool turn() {
    auto& stack = progress_.stack;
    if (progress_.repeats == 0) progress_.record = record();
    const bool repeated = progress_.repeats == 0 || stack.top == stack.limit;
    if (!is_ok(progress_.record.status) || progress_.refused || !repeated) {
      finish(is_ok(progress_.record.status) ? Status::no_gradient : progress_.record.status);
      return false;
    }
    record().status = Status::not_run;  // in case the solve is cancelled
    stack.floor = stack.top - stack.capacity;
    return true;
  }

  ODEFUSE_DETAIL_INLINE void conclude() {
    Ivp<T, N, P>& gradient = forward_.config.observer.gradient(forward_.info.row);
    gradient.t0 = progress_.by_t0;
    gradient.t1 = progress_.by_t1;
    const Ivp<S, N, P> seeds = probed();
    T along = 0;
    T scale = progress_.probe_scale;
    const auto enter = [&](T& out, T value, const S& seed) {
      out = value;
      along += value * seed.grad[0];
      scale += abs(value * seed.grad[0]);
    };
    for (int i = 0; i < N; ++i)
      enter(gradient.y0[i], forward_.get(adjoint_.by_state[i] + adjoint_.by_initial[i]), seeds.y0[i]);
    for (int j = 0; j < P; ++j) enter(gradient.p[j], forward_.get(adjoint_.by_parameters[j]), seeds.p[j]);
    T allowance = T(ProbeTuning::least_allowance) * root_epsilon<T>;
    detail::any_leg(forward_.config.solver, [&]<class Leg>([[maybe_unused]] const Leg& leg) {
      if constexpr (Leg::Controller::adaptive) {
        allowance = max(allowance, T(ProbeTuning::most_mismatch) *
                                       forward_.get(leg.controller.tolerances(forward_.batch).rtol));
      } else {
        allowance = max(allowance, T(ProbeTuning::fixed_allowance));
      }
      return false;
    });
    if (!isfinite(scale + gradient.t0 + gradient.t1)) return finish(Status::non_finite);
    finish(abs(along - progress_.by_probe) <= allowance * scale ? progress_.record.status
                                                                : Status::no_gradient);
  }

  ODEFUSE_DETAIL_INLINE void finish(Status status) {
    progress_.record.status = status;
    record() = progress_.record;
    if (!is_ok(status)) {
      Ivp<T, N, P>& gradient = forward_.config.observer.gradient(forward_.info.row);
      gradient.t0 = gradient.t1 = not_a_number<T>;
      for (T& x : gradient.y0) x = not_a_number<T>;
      for (T& x : gradient.p) x = not_a_number<T>;
    }
    forward_.config.observer.pool.template give_back<stride>(progress_.stack.memory);
    forward_.set(forward_.lanes.phase, Phase::vacant);
  }

  /// atol / rtol of the first adaptive leg, or 0.
  template <class Tree>
  ODEFUSE_DETAIL_INLINE static T absolute_size(const Tree& tree, int i) {
    T size = 0;
    detail::any_leg(tree, [&]<class Leg>([[maybe_unused]] const Leg& leg) {
      if constexpr (Leg::Controller::adaptive) size = leg.controller.atol(i) / leg.controller.rtol;
      return Leg::Controller::adaptive;
    });
    return size;
  }

  Driver<Config, Batch> forward_;
  AdjointState<S, N, P, typename Batch::V>& adjoint_;
  GradientProgress<S, N, P>& progress_;
};

}  // namespace odefuse::detail
