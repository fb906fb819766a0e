// The host's copy of the output columns.
#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "odefuse/host/memory.hpp"
#include "odefuse/output/columns.hpp"
#include "odefuse/results/device_columns.hpp"
#include "odefuse/results/jacobian_route.hpp"
#include "odefuse/results/memory_plan.hpp"
#include "odefuse/switching/switch.hpp"

namespace odefuse::detail {

inline constexpr const char* column_names[Column::count] = {
    "saved values", "end states", "statuses and statistics", "statistics of legs", "save times",
    "event logs",   "paths"};

/// What each trajectory's output consists of.
struct OutputShape {
  std::size_t bytes[Column::count] = {};
  std::size_t slots = 0;
  bool saves_final = true;
  PathKind path = PathKind::none;
  PathRow path_row{};
  std::size_t legs = 0;
  const char* leg_names[max_legs] = {};
  bool stiff_legs[max_legs] = {};
  bool automatic_legs[max_legs] = {};
  JacobianRoute jacobians[max_legs] = {};
  bool constrained = false;
  NonNegative<max_states> signs = {};

  bool growing_paths() const { return path != PathKind::none && bytes[Column::path] == 0; }
  std::size_t row_bytes() const {
    std::size_t total = 0;
    for (const std::size_t column : bytes) total += column;
    return total;
  }
};

template <class Config>
ODEFUSE_DETAIL_COLD OutputShape shape_of(const Config& config) {
  using S = typename Config::Scalar;
  using Output = typename Config::Output;
  OutputShape shape;
  shape.slots = static_cast<std::size_t>(config.observer.slots());
  shape.legs = Config::legs;
  shape.saves_final = !Output::has_output_times;
  shape.path = Output::path;
  shape.path_row = {Config::N, Output::path_terms};
  shape.bytes[Column::values] = config.observer.value_bytes();
  shape.bytes[Column::end_states] = sizeof(Vec<S, Config::N>);
  shape.bytes[Column::records] = sizeof(Record<S>);
  shape.bytes[Column::leg_stats] = Config::legs > 1 ? Config::legs * sizeof(Stats<S>) : 0;
  shape.bytes[Column::times] = Output::own_grid ? shape.slots * sizeof(typename Config::T) : 0;
  shape.bytes[Column::event_log] = config.observer.log_capacity * sizeof(LoggedEvent<S, Config::N>);
  shape.bytes[Column::path] = config.observer.path_capacity * sizeof(S) * shape.path_row.width();
  each_leg(config.solver, [&]<class Leg>([[maybe_unused]] const Leg& leg) {
    shape.leg_names[Leg::index] = Leg::name;
    shape.stiff_legs[Leg::index] = Leg::Method::stiff;
    shape.automatic_legs[Leg::index] = Leg::automatic;
    if constexpr (Leg::Method::stiff) shape.jacobians[Leg::index] = jacobian_route(leg.system);
    if constexpr (Leg::System::Signs::constrained) {
      shape.constrained = true;
      std::memcpy(shape.signs.bits, leg.system.signs.bits, sizeof leg.system.signs.bits);
    }
  });
  return shape;
}

/// The caller's own buffer for the saved values, if there is one.
struct Destination {
  void* data = nullptr;
  bool on_device = false;
};

inline constexpr const char* output_cure =
    "save fewer times or components, solve the ensemble in parts, or use ensemble_reduce";

ODEFUSE_DETAIL_COLD inline void plan_output(MemoryPlan& plan, const OutputShape& shape, std::uint64_t rows,
                                            const Destination& destination) {
  if (rows > unlimited / 2 / shape.row_bytes()) {
    throw_invalid_argument("the output of ", rows, " trajectories of ", shape.row_bytes(),
                           " bytes each needs ",
                           static_cast<double>(rows) * static_cast<double>(shape.row_bytes()),
                           " bytes, more than can be addressed; ", output_cure);
  }
  for (int c = destination.data == nullptr ? 0 : Column::values + 1; c < Column::count; ++c) {
    add_item(plan.output, plan.output_bytes, column_names[c], shape.bytes[c] * rows);
  }
}

struct Storage {
  OutputShape shape;
  std::uint64_t rows = 0;
  bool values_on_device = false;
  char* column[Column::count] = {};
  Block owned[Column::count];
  std::unique_ptr<std::vector<char>[]> paths;  ///< where they grow
  std::unique_ptr<DeviceColumns> on_device;    ///< if a GPU has kept the columns

  Storage() = default;

  ODEFUSE_DETAIL_COLD Storage(const OutputShape& output_shape, std::uint64_t count,
                              const Destination& destination = {})
      : shape(output_shape), rows(count), values_on_device(destination.on_device) {
    MemoryPlan plan;
    plan_output(plan, shape, rows, destination);
    require_memory(plan.output_bytes, "the output", output_cure);
    column[Column::values] = static_cast<char*>(destination.data);
    for (int c = 0; c < Column::count; ++c) {
      if (column[c] != nullptr) continue;
      owned[c] = allocate_block(shape.bytes[c] * rows);
      column[c] = owned[c].get();
    }
    if (shape.growing_paths()) paths = std::make_unique<std::vector<char>[]>(rows);
  }

  char* at(int c, std::uint64_t row) const { return column[c] + row * shape.bytes[c]; }

  /// The same for a finished solve, whose column may still have to be fetched.
  const char* read(int c, std::uint64_t row) const {
    if (on_device) on_device->fetch(c, column[c]);
    return at(c, row);
  }

  /// All ones is NaN in every number and `not_run` in a status.
  void blank(int c, std::uint64_t first, std::uint64_t count) const {
    if (count * shape.bytes[c] > 0) std::memset(at(c, first), 0xff, count * shape.bytes[c]);
  }

  /// Has the system map the pages of rows that are about to be written. That takes several times as long as a
  /// GPU's copy to them, so it is done while the kernel runs.
  void touch(std::uint64_t first, std::uint64_t count) const {
    constexpr std::size_t page_bytes = 4096;
    for (int c = 0; c < Column::count; ++c) {
      for (std::size_t byte = 0; owned[c] && byte < count * shape.bytes[c]; byte += page_bytes)
        at(c, first)[byte] = 0;
    }
  }

  OutputColumns columns() const {
    OutputColumns out{.paths = paths.get()};
    for (int c = 0; c < Column::count; ++c) out.column[c] = column[c];
    return out;
  }
};

inline void* grow_path(void* paths, std::uint64_t row, std::size_t bytes) {
  std::vector<char>& path = static_cast<std::vector<char>*>(paths)[row];
  if (bytes > path.size()) path.resize(bytes);
  return path.data();
}

/// Gives the rows that a cancelled solve left as `not_run` the content that they promise.
template <class S>
void clear_unfinished(Storage& storage, std::uint64_t rows) {
  for (std::uint64_t row = 0; row < rows; ++row) {
    auto& record = *reinterpret_cast<Record<S>*>(storage.at(Column::records, row));
    if (record.status != Status::not_run) continue;
    record = Record<S>{};
    record.stats.t_end = missing<S>();
    if (!storage.values_on_device) storage.blank(Column::values, row, 1);
    storage.blank(Column::end_states, row, 1);
    storage.blank(Column::times, row, 1);
    auto* legs = reinterpret_cast<Stats<S>*>(storage.at(Column::leg_stats, row));
    for (std::size_t leg = 0; leg < storage.shape.bytes[Column::leg_stats] / sizeof(Stats<S>); ++leg)
      legs[leg] = record.stats;
  }
}

}  // namespace odefuse::detail
