// Turns the derivatives of a loss by the numbers in a table's block into those by the entries that were
// given.
#pragma once

#include <cmath>
#include <vector>

#include "odefuse/tables/fit.hpp"
#include "odefuse/tables/shared_block.hpp"
#include "odefuse/tables/twins.hpp"

namespace odefuse::detail {

/// Lets a gradient reach into the owners of data.
struct EntryAccess {
  template <class Owner>
  static auto block(const Owner& owner) -> decltype(owner.differentiable_block()) {
    return owner.differentiable_block();
  }
  template <class Owner>
  static constexpr std::size_t entry_bytes = sizeof(typename Owner::Entry);
  template <class Owner>
  static auto by_entries(const Owner& owner, const std::vector<double>& by_numbers) {
    return owner.by_entries(by_numbers);
  }
  template <class Owner>
  static SharedBlock twin(const Owner& owner, TwinEntries& twins) {
    return owner.twin(twins);
  }
};

/// The derivatives by the coefficients of one member of a bank.
template <class Real>
class CoefficientGradient {
 public:
  CoefficientGradient(const SharedBlock& block, std::size_t member, int columns,
                      const std::vector<double>& by_numbers)
      : piece_(chunk_size<Real> + std::ptrdiff_t{columns} * cubic_terms) {
    const char* bytes = block.bytes().data();
    const std::int64_t cells = (&stored_at<TableHeader<Real>>(bytes))[member].cells;
    const std::int64_t first_piece = cells + (&stored_at<std::int64_t>(bytes + cells))[-1];
    first_ = by_numbers.data() + first_piece / sizeof(Real) + chunk_size<Real>;
  }

  /// A function of the piece and the power.
  auto column(int c) const {
    return [this, c](int piece, int power) { return first_[piece * piece_ + c * cubic_terms + power]; };
  }

 private:
  std::ptrdiff_t piece_;
  const double* first_;
};

/// Takes derivatives by the logarithms of entries to those by the entries.
template <class Row>
void undo_logarithms(std::vector<Row>& by_entries, const std::vector<Row>& logarithms) {
  for (std::size_t i = 0; i < by_entries.size(); ++i) {
    for (int c = 0; c < Row::size(); ++c) by_entries[i][c] /= std::exp(logarithms[i][c]);
  }
}

/// What a `Table` was fitted to.
template <class T, int Columns>
struct TableSource {
  Axis<T> axis;
  std::vector<Vec<Wide<T>, Columns>> entries;

  std::vector<Vec<double, Columns>> by_entries(const CoefficientGradient<T>& given, bool logarithmic) const {
    std::vector<Vec<double, Columns>> rows(entries.size());
    for (int c = 0; c < Columns; ++c) {
      axis.transpose_fit([&](std::size_t i) { return entries[i][c]; }, given.column(c),
                         [&](std::size_t i, double derivative) { rows[i][c] = derivative; });
    }
    if (logarithmic) undo_logarithms(rows, entries);
    return rows;
  }

  Curves twin(TwinEntries& twins, bool logarithmic) const {
    const auto rows = twins.for_rows<T>(entries, entries.size(), logarithmic);
    return axis.fit(Columns, [&](std::size_t i, int c) { return rows[i][c]; });
  }
};

}  // namespace odefuse::detail
