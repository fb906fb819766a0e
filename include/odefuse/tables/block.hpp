// Writes a bank in the layout of system/table_layout.hpp.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "odefuse/core/arena.hpp"
#include "odefuse/host/errors.hpp"
#include "odefuse/system/table_lookup.hpp"
#include "odefuse/tables/curves.hpp"

namespace odefuse::detail {

inline constexpr std::size_t max_table_entries = 100'000'000;
/// A `float` holds every index up to this.
inline constexpr std::size_t max_bank_members = std::size_t{1} << 24;

template <class Real>
class BlockWriter {
  using Header = TableHeader<Real>;

 public:
  std::vector<char> bytes;

  explicit BlockWriter(std::size_t members) {
    if (members < 1 || members > max_bank_members)
      throw_invalid_argument("a bank has 1 to ", max_bank_members, " members, and was given ", members);
    bytes.resize(members * sizeof(Header));
  }

  /// `curves.terms` is a whole number of chunks.
  void add(const Curves& curves) {
    Header header{static_cast<Real>(curves.breaks.front()),
                  static_cast<Real>(curves.breaks.back()),
                  0,
                  0,
                  0,
                  0,
                  0,
                  curves.intervals(),
                  static_cast<std::int32_t>(std::bit_ceil(curves.breaks.size()))};
    std::vector<std::int64_t> cells = index_cells(curves, header);
    const std::int64_t piece = chunk_bytes + sizeof(Real) * curves.series() * curves.terms;
    const std::int64_t first_piece = append_pieces(curves, piece);
    header.cells = static_cast<std::int64_t>(bytes.size() + sizeof cells[0]);
    for (std::int64_t& cell : cells) cell = first_piece + cell * piece - header.cells;
    append(cells);
    header.rows = append(std::vector<Real>(curves.rows.begin(), curves.rows.end()));
    std::vector<std::uint8_t> tree(std::size_t{2} * header.leaves);
    std::ranges::copy(curves.roughness, tree.begin() + header.leaves);
    for (std::size_t node = header.leaves - 1; node > 0; --node)
      tree[node] = std::max(tree[2 * node], tree[2 * node + 1]);
    header.roughness = append(tree);
    enter(header);
  }

  /// The block of a single table.
  void add(const std::vector<char>& table) {
    Header header = stored_at<Header>(table.data());
    const std::int64_t shift = append(table);
    for (std::int64_t* place : {&header.cells, &header.rows, &header.roughness}) *place += shift;
    enter(header);
  }

 private:
  /// On an uneven grid, so that a cell seldom holds a row.
  static constexpr int cells_per_interval = 8;
  /// The rounding of x must stay far below a cell.
  static constexpr int most_cells = 1 << 20;
  static constexpr double even_within = 1e-3;  ///< of an interval

  void enter(const Header& header) { std::memcpy(&bytes[added_++ * sizeof header], &header, sizeof header); }

  std::int64_t extend(std::size_t size) {
    const std::size_t place = bytes.size();
    bytes.resize(place + round_up(size, chunk_bytes));
    return static_cast<std::int64_t>(place);
  }

  template <class X>
  std::int64_t append(const std::vector<X>& items) {
    const std::int64_t place = extend(items.size() * sizeof(X));
    std::memcpy(&bytes[place], items.data(), items.size() * sizeof(X));
    return place;
  }

  /// The interval at the middle of each.
  static std::vector<std::int64_t> index_cells(const Curves& curves, Header& header) {
    const std::vector<double>& x = curves.breaks;
    const int intervals = curves.intervals();
    const double span = x.back() - x.front();
    bool even = true;
    for (int i = 0; i < intervals; ++i)
      even = even && std::abs((x[i] - x[0]) / span * intervals - i) < even_within;
    int count = std::min(intervals * (even ? 1 : cells_per_interval), +most_cells);
    if (!std::isfinite(static_cast<Real>(span)) || !std::isnormal(static_cast<Real>(count / span))) count = 0;
    header.cell_count = static_cast<Real>(count);
    header.cell_density = static_cast<Real>(count / span);
    std::vector<std::int64_t> cells(count + 3, intervals);
    cells[0] = 0;
    for (int cell = 0, interval = 0; cell < count; ++cell) {
      while (interval + 1 < intervals && x[interval + 1] - x[0] <= (cell + 0.5) / count * span) ++interval;
      cells[cell + 1] = interval;
    }
    return cells;
  }

  /// Returns the place of the first that is not an end value.
  std::int64_t append_pieces(const Curves& curves, std::int64_t size) {
    const std::int64_t place = extend((curves.breaks.size() + 2) * size);
    for (int i = -1; i <= curves.intervals() + 1; ++i) {
      Real* next = reinterpret_cast<Real*>(&bytes[place + (i + 1) * size]);
      const int own = std::clamp(i, 0, curves.intervals() - 1);
      next[0] = static_cast<Real>(curves.breaks[i > own ? own + 1 : own]);
      // Rounded so that theta reaches 1 at the next row.
      const Real width = static_cast<Real>(curves.breaks[own + 1]) - static_cast<Real>(curves.breaks[own]);
      bool fits = std::isfinite(width) && std::isfinite(1 / width);
      for (next[1] = 1 / width; fits && width * next[1] < 1;)
        next[1] = std::nextafter(next[1], infinity<Real>);
      next += chunk_size<Real>;
      for (int series = 0; series < curves.series(); ++series) {
        for (const double coefficient : curves.polynomial(i, series))
          fits = !std::isinf(*next++ = static_cast<Real>(coefficient)) && fits;
      }
      if (!fits) {
        throw_invalid_argument("a table's spline does not fit its number type near x = ", curves.rows[own],
                               "; rescale the abscissa or the entries, or use double");
      }
    }
    return place + size;
  }

  std::size_t added_ = 0;
};

}  // namespace odefuse::detail
