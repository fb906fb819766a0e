// Solves or differentiates the ensemble of a call, and writes the results that _primitives.py describes.
#pragma once

#include <algorithm>
#include <cfenv>
#include <tuple>
#include <utility>

#include "generated.hpp"
#include "trajectories.hpp"

namespace odefuse::detail::bridge {

enum class Task : std::uint8_t { solve, gradient_of_slots, gradient_of_end };

/// XLA flushes subnormal numbers to zero. This restores the default, so that bits are those of a solve in
/// C++.
class StandardArithmetic {
 public:
  StandardArithmetic() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  StandardArithmetic(const StandardArithmetic&) = delete;
  StandardArithmetic& operator=(const StandardArithmetic&) = delete;
  ~StandardArithmetic() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

template <class Problem, class Memory>
class Run {
  using T = typename Problem::T;
  using S = typename Problem::Scalar;
  static constexpr int N = Problem::N;
  static constexpr int M = Problem::saved_states;
  static constexpr int first_table = Role::count + Problem::parameters;

  template <std::size_t Table>
  using Entry = std::conditional_t<Problem::perturbed[Table], S, T>;
  using TableNumbers = std::make_index_sequence<Problem::tables>;

 public:
  Run(const Call& call, Memory& memory) : call_(call), memory_(memory), batch_(call.operands) {}

  void operator()() const {
    if (batch_.count() == 0) return clear_results();
    const StandardArithmetic arithmetic;
    const auto tables = copy_tables(TableNumbers{});
    const auto views = std::apply(
        [&](const auto&... table) { return std::tuple(table.view(memory_.backend())...); }, tables);
    const T* constants = operand(Role::constants).data;
    const auto field = Problem::field(constants, views);
    const auto solver = Problem::solver(
        [&](int which) { return Cutoff<T, Problem::moving_jumps>{operand(Role::cutoffs), which}; });
    const auto options =
        std::tuple_cat(std::tuple(memory_.backend(), land_on(TableRows::none)), step_options(),
                       stop_options(), event_options(constants, views), save_options());
    std::apply(
        [&](const auto&... given) {
          if constexpr (Problem::task == Task::solve) {
            write_solution(ensemble_solve(field, trajectories(), solver, given...));
          } else {
            const Buffer& cotangent = call_.operands.back();
            const std::span<const T> cotangents(static_cast<const T*>(cotangent.data), cotangent.count());
            const auto tracked = perturbed_tables(tables, TableNumbers{});
            const auto entries =
                std::apply([](const auto&... table) { return detail::EntriesOption::of(table...); }, tracked);
            write_gradients(ensemble_gradient(field, trajectories(), solver, cotangents, given..., entries),
                            tracked);
          }
        },
        options);
  }

 private:
  Operand<T> operand(int number) const { return batch_.operand<T>(call_.operands.at(number)); }

  /// Only the gradients by shared tables have any entries then.
  void clear_results() const {
    for (std::size_t n = 1; Problem::task != Task::solve && n < call_.results.size(); ++n)
      memory_.template write<T>(call_.results[n],
                                [&](T* out) { std::fill_n(out, call_.results[n].count(), T(0)); });
  }

  template <std::size_t... Table>
  auto copy_tables(std::index_sequence<Table...> /*numbers*/) const {
    return std::tuple<Array<Entry<Table>, 2>...>(copy_table<Entry<Table>>(first_table + Table)...);
  }

  template <class X>
  Array<X, 2> copy_table(int number) const {
    const auto entries = memory_.template read<X>(call_.operands.at(number));
    const std::int64_t size = operand(number).size;
    return {entries, {std::ssize(entries) / size, size}};
  }

  template <std::size_t... Table>
  static auto perturbed_tables([[maybe_unused]] const auto& tables,
                               std::index_sequence<Table...> /*numbers*/) {
    return std::tuple_cat(option_if<Problem::perturbed[Table]>([&] { return std::get<Table>(tables); })...);
  }

  template <bool Wanted>
  static auto option_if([[maybe_unused]] const auto& make) {
    if constexpr (Wanted) {
      return std::tuple(make());
    } else {
      return std::tuple();
    }
  }

  auto trajectories() const {
    MakeIvp<Problem> make{
        operand(Role::t0), operand(Role::t1), operand(Role::y0), operand(Role::jump_times), {}};
    for (int n = 0; n < Problem::parameters + Problem::tables; ++n)
      make.further[n] = operand(Role::count + n);
    return generate(batch_.count(), make);
  }

  auto step_options() const {
    const Setting<Kind::OwnStep, OwnStep<T>> own_step{{operand(Role::step)}};
    if constexpr (Problem::adaptive) {
      const auto gains = memory_.template read<T>(call_.operands[Role::gains]);
      // JAX may give each trajectory a copy, as it does of all that a pullback holds.
      if (!std::equal(gains.begin() + 3, gains.end(), gains.begin()))
        throw_invalid_argument("pcoeff, icoeff and dcoeff must be the same for all trajectories of a vmap");
      const Adaptive adaptive{.max_steps = call_.max_steps, .pid = {gains[0], gains[1], gains[2]}};
      return std::tuple_cat(
          std::tuple(adaptive, own_step,
                     own_tolerances(OwnTolerances<T, M>{operand(Role::rtol), operand(Role::atol)})),
          option_if<Problem::limited>([&] { return limit_step(OwnLimit<T>{operand(Role::max_step)}); }));
    } else {
      return std::tuple(Fixed{.step = 1, .max_steps = call_.max_steps}, own_step);
    }
  }

  auto stop_options() const {
    return option_if<Problem::stops>([&] {
      return jumps_at(Stops<T, Problem::moving_jumps>{operand(Role::step_times), operand(Role::jump_times)});
    });
  }

  /// Every event stops its trajectory, so the log says which one did.
  static auto event_options(const T* constants, const auto& views) {
    return std::tuple_cat(
        Problem::conditions(constants, views), option_if<(Problem::events > 0)>([] {
          return EventOptions{.log_capacity = Problem::task == Task::solve ? Problem::events : 0};
        }));
  }

  auto save_options() const {
    constexpr bool solves = Problem::task == Task::solve;
    const Operand<T> times = operand(Role::save_times);
    return std::tuple_cat(option_if<Problem::saves>([&] { return save_at(times.size, SaveTime<T>{times}); }),
                          option_if<(Problem::saves && M < N)>(
                              [] { return first_components(std::make_integer_sequence<int, M>{}); }),
                          option_if<(Problem::saves && solves)>([&] {
                            std::span<S> slots(static_cast<S*>(call_.results[0].data),
                                               batch_.count() * times.size * M);
                            return into(slots);
                          }),
                          option_if<Problem::keeps_steps>(
                              [&] { return save_steps(memory_.path_capacity(call_.max_steps + 1)); }));
  }

  template <int... Index>
  static auto first_components(std::integer_sequence<int, Index...> /*indices*/) {
    return save_components<Index...>;
  }

  void require_success(const auto& result) const {
    if (call_.must_succeed && !result.ok())
      throw std::runtime_error("odefuse: the derivative of a solve failed. " + result.summary());
  }

  template <class X>
  void write_rows(int result, const auto& write_row) const {
    const Buffer& buffer = call_.results.at(result);
    memory_.template write<X>(buffer, [&](X* out) {
      const std::size_t width = buffer.count() / batch_.count();
      for (std::uint64_t i = 0; i < batch_.count(); ++i) write_row(i, std::span(out + i * width, width));
    });
  }

  void write_solution(const auto& result) const {
    require_success(result);
    write_rows<T>(1, [&](std::uint64_t i, std::span<T> row) {
      std::memcpy(row.data(), result.y_end(i).data(), row.size_bytes());
      if (derivatives_of<S> > 0 && !is_ok(result.status(i))) std::ranges::fill(row, not_a_number<T>);
    });
    if constexpr (derivatives_of<S> == 0) {
      write_rows<T>(2, [&](std::uint64_t i, std::span<T> row) { row[0] = result.stats(i).t_end; });
      write_rows<std::int32_t>(3, [&](std::uint64_t i, std::span<std::int32_t> row) {
        const auto& stats = result.stats(i);
        const std::int64_t event = result.status(i) == Status::stopped ? result.event_log(i)[0].event : -1;
        const std::array<std::int64_t, 5> counts{static_cast<int>(result.status(i)), stats.accepted,
                                                 stats.rejected, static_cast<std::int64_t>(result.saved(i)),
                                                 event};
        std::ranges::copy(counts, row.begin());
      });
    }
    if constexpr (Problem::keeps_steps) {
      write_rows<T>(4, [&](std::uint64_t i, std::span<T> row) {
        const auto path = result.path(i);
        for (std::size_t j = 0; j < row.size(); ++j)
          row[j] = j + 1 < path.size() ? path.t(j + 1) : result.stats(i).t_end;
      });
    }
  }

  void write_gradients(const auto& result, const auto& tracked) const {
    require_success(result);
    write_rows<T>(0, [&](std::uint64_t i, std::span<T> row) {
      std::memcpy(row.data(), &result.gradient(i), row.size_bytes());
    });
    int next = 1;
    [[maybe_unused]] const auto write_table = [&](const auto& table) {
      const Buffer& buffer = call_.results.at(next++);
      memory_.template write<T>(buffer, [&](T* out) {
        if (result.ok()) {
          std::ranges::copy(result.gradient(table), out);
        } else {
          std::fill_n(out, buffer.count(), not_a_number<T>);
        }
      });
    };
    std::apply([&](const auto&... table) { (write_table(table), ...); }, tracked);
  }

  const Call& call_;
  Memory& memory_;
  Batch batch_;
};

}  // namespace odefuse::detail::bridge
