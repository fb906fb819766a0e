// Tells the user's callback how far a solve has come, and lets it cancel the rest.
#pragma once

#include <atomic>
#include <chrono>
#include <concepts>
#include <cstdint>
#include <functional>
#include <utility>

#include "odefuse/options/options.hpp"

namespace odefuse {

/// What the callback of `on_progress` is told.
struct Progress {
  std::uint64_t done;   ///< trajectories that have ended
  std::uint64_t total;  ///< trajectories in all
  double seconds;       ///< since the solve started
  bool finished;        ///< true in the last call, also after cancelling
};

namespace detail {

struct ProgressOption {
  using OptionKind = Kind::Progress;
  std::function<bool(const Progress&)> callback;
  double interval = 0;
};

class Monitor {
  using Time = std::chrono::steady_clock;

 public:
  /// Set to make every worker leave what it has not finished.
  std::atomic<bool> abandon = false;

  Monitor(ProgressOption option, std::uint64_t total) : option_(std::move(option)), total_(total) {}

  bool watched() const { return static_cast<bool>(option_.callback); }

  /// Any thread may call this. The callback runs on one at a time, and the others do not wait for it.
  void advance(std::uint64_t finished) {
    if (!watched()) return;
    done_ += finished;
    if (reporting_.test_and_set()) return;
    const double seconds = elapsed();
    if (seconds >= next_report_ && !abandon) {
      next_report_ = seconds + option_.interval;
      if (!option_.callback({done_, total_, seconds, false})) abandon = true;
    }
    reporting_.clear();
  }

  void finish() const {
    if (watched()) option_.callback({done_, total_, elapsed(), true});
  }

 private:
  double elapsed() const { return std::chrono::duration<double>(Time::now() - start_).count(); }

  ProgressOption option_;
  std::uint64_t total_;
  std::atomic<std::uint64_t> done_ = 0;
  std::atomic_flag reporting_;
  Time::time_point start_ = Time::now();
  double next_report_ = 0;
};

}  // namespace detail

/// Calls `callback(progress)` about every `interval` seconds and at the end, from any of the solve's threads
/// but never from two at once. If it returns false, the trajectories that are not finished become `not_run`.
/// @throws std::invalid_argument if `interval` is negative or NaN
template <std::invocable<const Progress&> Callback>
detail::ProgressOption on_progress(Callback callback, double interval = 0.1) {
  if (!(interval >= 0))
    detail::throw_invalid_argument("the interval of on_progress is ", interval, "; it must not be negative");
  if constexpr (std::is_void_v<std::invoke_result_t<Callback&, const Progress&>>) {
    return on_progress([callback](const Progress& progress) mutable { return callback(progress), true; },
                       interval);
  } else {
    return {std::move(callback), interval};
  }
}

}  // namespace odefuse
