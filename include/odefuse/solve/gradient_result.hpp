// What `ensemble_gradient` returns.
#pragma once

#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "odefuse/results/result.hpp"
#include "odefuse/solve/entries_option.hpp"

namespace odefuse {
namespace detail {

struct BlockGradient {
  SharedBlock block;
  std::vector<double> by_numbers;
};

/// Turns the records of a forward pass with the numbers `S` into those of plain numbers.
template <class S>
void drop_probe(Storage& storage) {
  using Plain = Record<RealOf<S>>;
  for (std::uint64_t row = 0; row < storage.rows; ++row) {
    const Record<S> full = *reinterpret_cast<const Record<S>*>(storage.at(Column::records, row));
    Plain plain{{},       full.first_saved,           full.saved, full.path_rows, full.status,
                full.leg, full.stability_limited_leg, full.notes};
    plain.stats = {full.stats.accepted, full.stats.rejected, full.stats.rhs_calls,  full.stats.factorisations,
                   full.stats.events,   full.stats.switches, full.stats.t_end.value};
    std::memcpy(storage.column[Column::records] + row * sizeof plain, &plain, sizeof plain);
  }
  storage.shape.bytes[Column::records] = sizeof(Plain);
}

template <class I, class F, class Spec, class Cotangent, class... Options>
class GradientPlan;

}  // namespace detail

/// What `ensemble_gradient` returns: the derivatives of a loss L for each trajectory. It cannot be changed,
/// and copies share their data. A bad index `i` throws `std::out_of_range`.
template <class T, int N, int P>
class Gradients {
 public:
  /// The number of trajectories.
  std::size_t size() const { return solved_.size(); }
  /// Whether every trajectory has its gradient.
  bool ok() const { return solved_.ok(); }
  /// As `Result::summary`.
  std::string summary() const { return solved_.summary(); }
  /// How trajectory `i` ended.
  Status status(std::size_t i) const { return solved_.status(i); }

  /// The work of the first forward pass of trajectory `i`.
  Stats<T> stats(std::size_t i) const { return solved_.stats(i); }

  /// dL/dt0, dL/dt1, dL/dy0 and dL/dp. They are NaN if the trajectory failed.
  const Ivp<T, N, P>& gradient(std::size_t i) const {
    (void)status(i);  // which checks the index
    return *reinterpret_cast<const Ivp<T, N, P>*>(
        detail::ResultAccess::storage(solved_).at(detail::Column::values, i));
  }

  /// The derivatives by the entries of a table, bank or array, summed over all trajectories.
  /// @return a `std::vector` in the order in which the entries were given, and for a bank one such for each
  /// member
  /// @throws std::invalid_argument if `owner` was not given to `by_entries`, or unless `ok()`
  template <detail::HasEntries Owner>
  auto gradient(const Owner& owner) const {
    const detail::SharedBlock& block = detail::EntryAccess::block(owner);
    for (const detail::BlockGradient& known : *tables_) {
      if (known.block.bytes().data() != block.bytes().data()) continue;
      if (!ok())
        detail::throw_invalid_argument("the gradient by a table needs every trajectory. ", summary());
      return detail::EntryAccess::by_entries(owner, known.by_numbers);
    }
    detail::throw_invalid_argument("there is no gradient by this table; solve with by_entries(table)");
  }

 private:
  template <class, class, class, class, class...>
  friend class detail::GradientPlan;

  Result<T, N> solved_;
  std::shared_ptr<const std::vector<detail::BlockGradient>> tables_ =
      std::make_shared<const std::vector<detail::BlockGradient>>();
};

}  // namespace odefuse
