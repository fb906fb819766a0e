// What `ensemble_gradient` returns.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "odefuse/results/result.hpp"
#include "odefuse/tables/entry_gradient.hpp"

namespace odefuse {
namespace detail {

/// A `Table`, `Table2d`, `TableBank` or `Array` of plain numbers.
template <class Owner>
concept HasEntries = requires(const Owner& owner) { EntryAccess::block(owner); };

struct BlockGradient {
  SharedBlock block;
  std::vector<double> by_numbers;
};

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
  Stats<T> stats(std::size_t i) const {
    const auto& all = solved_.stats(i);
    return {all.accepted, all.rejected, all.rhs_calls,  all.factorisations,
            all.events,   all.switches, all.t_end.value};
  }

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

  Result<Dual<T, 1>, N> solved_;
  std::shared_ptr<const std::vector<detail::BlockGradient>> tables_ =
      std::make_shared<const std::vector<detail::BlockGradient>>();
};

}  // namespace odefuse
