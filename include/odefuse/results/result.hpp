// What a solve returns.
#pragma once

#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "odefuse/results/path.hpp"
#include "odefuse/results/summary.hpp"

namespace odefuse {
namespace detail {

/// Lets the library build a result, and reach its columns.
struct ResultAccess {
  template <class R>
  static R make(Storage storage, std::shared_ptr<const std::vector<double>> times) {
    R result;
    result.data_ =
        std::make_shared<const typename R::Data>(typename R::Data{std::move(storage), std::move(times)});
    return result;
  }
  template <class R>
  static const Storage& storage(const R& result) {
    return result.storage();
  }
};

}  // namespace detail

/// What `ensemble_solve` returns, for systems with `N` states. A slot is the place of one save, and holds `M`
/// numbers.
///
/// A result cannot be changed, and copies share their data. A bad trajectory `i`, slot or leg throws
/// `std::out_of_range`.
///
/// If `into` sent the saved values to a GPU's memory, the rest may be there too. An accessor other than `ok`
/// then fetches what it reads, for all trajectories, and throws `std::runtime_error` if that fails.
template <class T, int N, int M = N>
class Result {
  using Column = detail::Column;

 public:
  /// The number of trajectories.
  std::size_t size() const { return storage().rows; }
  /// The number of saves of each trajectory.
  std::size_t slots() const { return storage().shape.slots; }

  /// Whether every trajectory reached its end or was stopped by an event.
  bool ok() const {
    if (storage().on_device) return storage().on_device->failed == 0;
    for (std::size_t i = 0; i < size(); ++i) {
      if (!detail::is_ok(status(i))) return false;
    }
    return true;
  }

  /// The number of trajectories with each status, the first failures with their likely cures, and warnings.
  std::string summary() const {
    detail::Tally tally;
    for (std::size_t i = 0; i < size(); ++i) tally.add(i, record(i), slots());
    return tally.describe(storage().shape);
  }

  /// How trajectory `i` ended.
  Status status(std::size_t i) const { return record(i).status; }
  /// The work done for it, and the time that it reached.
  const Stats<T>& stats(std::size_t i) const { return record(i).stats; }

  /// The share of one leg, counted from the left in the solver. `t_end` is when the trajectory last left it,
  /// and NaN if it never entered.
  const Stats<T>& stats(std::size_t i, std::size_t leg) const {
    check("leg ", leg, legs());
    return legs() == 1 ? stats(i) : row<Stats<T>>(Column::leg_stats, i)[leg];
  }
  /// The number of methods in the solver, which is 1 without a switch.
  std::size_t legs() const { return storage().shape.legs; }

  /// The time of a slot, even if the slot was not written. With `save_final` it is the end time.
  T t(std::size_t i, std::size_t slot) const {
    check("slot ", slot, slots());
    if (storage().shape.saves_final) return saved(i) == 1 ? stats(i).t_end : detail::missing<T>();
    const auto* own = row<detail::RealOf<T>>(Column::times, i);
    return storage().shape.bytes[Column::times] > 0 ? own[slot]
                                                    : static_cast<detail::RealOf<T>>((*data_->times)[slot]);
  }

  /// The content of a slot, which is NaN if the trajectory did not reach it. It throws as `values` does.
  const Vec<T, M>& y(std::size_t i, std::size_t slot) const {
    check("trajectory ", i, size());
    check("slot ", slot, slots());
    return values()[i * slots() + slot];
  }

  /// All slots, laid out [trajectory][slot].
  /// @throws std::invalid_argument if `into` sent them to device memory
  std::span<const Vec<T, M>> values() const {
    if (storage().values_on_device)
      detail::throw_invalid_argument(
          "the saved values are in the device buffer given to into(); read them there");
    return {reinterpret_cast<const Vec<T, M>*>(storage().column[Column::values]), size() * slots()};
  }

  /// The first slot that was written.
  std::size_t first_saved(std::size_t i) const { return static_cast<std::size_t>(record(i).first_saved); }
  /// The number of slots that were written, from `first_saved(i)` on. The others hold NaN.
  std::size_t saved(std::size_t i) const { return static_cast<std::size_t>(record(i).saved); }

  /// The last good state, at `stats(i).t_end`.
  const Vec<T, N>& y_end(std::size_t i) const { return *row<Vec<T, N>>(Column::end_states, i); }

  /// The events that fired, in order.
  /// @throws std::invalid_argument without an `EventOptions::log_capacity`
  std::span<const LoggedEvent<T, N>> event_log(std::size_t i) const {
    if (storage().shape.bytes[Column::event_log] == 0)
      detail::throw_invalid_argument("no events were logged; set EventOptions::log_capacity");
    return {row<LoggedEvent<T, N>>(Column::event_log, i), static_cast<std::size_t>(stats(i).events)};
  }

  /// The steps of trajectory `i`.
  /// @throws std::invalid_argument without `save_steps` or `save_dense`
  Path<T, N> path(std::size_t i) const {
    const auto& shape = storage().shape;
    if (shape.path == detail::PathKind::none)
      detail::throw_invalid_argument("no steps were kept; solve with save_steps() or save_dense()");
    const auto points = static_cast<std::size_t>(record(i).path_rows);
    return {shape.growing_paths() ? reinterpret_cast<const T*>(storage().paths[i].data())
                                  : row<T>(Column::path, i),
            points, shape.path_row, shape.signs};
  }

 private:
  friend struct detail::ResultAccess;

  struct Data {
    detail::Storage storage;
    std::shared_ptr<const std::vector<double>> times;
  };

  const detail::Storage& storage() const {
    static const detail::Storage empty;
    return data_ ? data_->storage : empty;
  }

  [[noreturn]] ODEFUSE_DETAIL_COLD static void out_of_range(const char* what, std::size_t index,
                                                            std::size_t count) {
    throw std::out_of_range(detail::concat("odefuse: there is no ", what, index, "; the result has ", count));
  }

  static void check(const char* what, std::size_t index, std::size_t count) {
    if (index >= count) out_of_range(what, index, count);
  }

  template <class X>
  const X* row(int column, std::size_t i) const {
    check("trajectory ", i, size());
    return reinterpret_cast<const X*>(storage().read(column, i));
  }

  const detail::Record<T>& record(std::size_t i) const { return *row<detail::Record<T>>(Column::records, i); }

  std::shared_ptr<const Data> data_;
};

/// What `solve` returns. Each accessor is that of `Result` for its one trajectory, with the same errors.
template <class T, int N, int M = N>
class Solution {
 public:
  /// The first trajectory of `result`.
  explicit Solution(Result<T, N, M> result) : all_(std::move(result)) {}

  std::size_t slots() const { return all_.slots(); }       ///< the number of saves
  std::size_t legs() const { return all_.legs(); }         ///< the number of methods in the solver
  bool ok() const { return all_.ok(); }                    ///< whether it reached t1 or was stopped
  std::string summary() const { return all_.summary(); }   ///< the outcome in words
  Status status() const { return all_.status(0); }         ///< how it ended
  const Stats<T>& stats() const { return all_.stats(0); }  ///< the work done
  const Stats<T>& stats(std::size_t leg) const { return all_.stats(0, leg); }  ///< that of one leg
  T t(std::size_t slot) const { return all_.t(0, slot); }                      ///< the time of a slot
  const Vec<T, M>& y(std::size_t slot) const { return all_.y(0, slot); }       ///< its content
  std::span<const Vec<T, M>> values() const { return all_.values(); }          ///< all slots
  std::size_t first_saved() const { return all_.first_saved(0); }              ///< the first slot written
  std::size_t saved() const { return all_.saved(0); }                          ///< the number written
  const Vec<T, N>& y_end() const { return all_.y_end(0); }                     ///< the last good state
  std::span<const LoggedEvent<T, N>> event_log() const { return all_.event_log(0); }  ///< the events
  Path<T, N> path() const { return all_.path(0); }                                    ///< the steps

 private:
  Result<T, N, M> all_;
};

}  // namespace odefuse
