// Finds the piece of a table that each lane's x is in, and evaluates its polynomials.
#pragma once

#include "odefuse/scalar/dual.hpp"
#include "odefuse/system/table_layout.hpp"

namespace odefuse::detail {

template <class V>
using LaneAddresses = Vec<const char*, lanes_of<V>>;

template <class X>
ODEFUSE_DETAIL_INLINE const X& stored_at(const char* address) {
  return *reinterpret_cast<const X*>(address);
}

/// The numbers of so many chunks at `offset` from each lane's address.
template <class V, int Chunks = 1>
ODEFUSE_DETAIL_INLINE auto gather_chunk(const LaneAddresses<V>& at, std::ptrdiff_t offset) {
  using Real = RealOf<V>;
  Vec<V, Chunks * chunk_size<Real>> chunk;
  if constexpr (requires { V::template gather<Chunks>(at.data(), offset, chunk.data()); }) {
    V::template gather<Chunks>(at.data(), offset, chunk.data());
  } else {
    each<Chunks * chunk_size<Real>>([&](int k) {
      chunk[k] = from_lanes<V>([&](int lane) { return (&stored_at<Real>(at[lane] + offset))[k]; });
    });
  }
  return chunk;
}

/// Calls `out(k, number k)` for all of so many chunks from each lane's address on.
template <class V, int Chunks, class Out>
ODEFUSE_DETAIL_INLINE void gather_run(const LaneAddresses<V>& at, Out out) {
  constexpr int width = chunk_size<RealOf<V>>;
  const auto read = [&]<int Count>(int first, Int<Count> /*chunks*/) {
    const auto numbers = gather_chunk<V, Count>(at, std::ptrdiff_t{first} * chunk_bytes);
    each<Count * width>([&](int k) { out(first * width + k, numbers[k]); });
  };
  each<Chunks / 2>([&](int n) { read(2 * n, Int<2>{}); });
  if constexpr (Chunks % 2 == 1) read(Chunks - 1, Int<1>{});
}

/// The last of the pieces up to `last` that starts at or before `x`. A table never changes, so this depends
/// on its arguments alone.
template <class Real>
ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_CONST const char* find_piece(const char* piece, const char* last,
                                                                    std::ptrdiff_t piece_bytes,
                                                                    Real x) noexcept {
  std::ptrdiff_t stride = piece_bytes;
  while (2 * stride <= last - piece) stride *= 2;
  for (; stride >= piece_bytes; stride /= 2) {
    const char* middle = piece + min(stride, last - piece);
    piece = stored_at<Real>(middle) <= x ? middle : piece;
  }
  return piece;
}

/// Whether a rare path is written out for each lane. After a loop that stores, or a call that is not
/// constant, GCC keeps the zeros of dy that a right-hand side overwrites, which costs Boltzmann 5%. A pack of
/// two vectors belongs to a small system, whose function is compiled many times.
template <class V>
inline constexpr bool unrolls_rare_paths = sizeof(V) == alignof(V);

/// The even cells of the table that each lane reads. `Member` is a `V`, or `Nothing` for the first of a bank.
template <class V, class Member>
class TableCells {
  static constexpr int lanes = lanes_of<V>;
  static constexpr bool banked = !std::is_same_v<Member, Nothing>;
  using Real = RealOf<V>;
  using Header = TableHeader<Real>;

 public:
  ODEFUSE_DETAIL_INLINE TableCells(const TableRead& table, [[maybe_unused]] const Member& member) {
    LaneAddresses<V> headers;
    if constexpr (banked) {
      exists_ = member >= 0 && member < static_cast<Real>(table.members);
      const V index = select(exists_, member, Real(0));
      each<lanes, lanes>([&](int lane) {
        headers[lane] = table.block + static_cast<std::ptrdiff_t>(lane_of(index, lane)) * sizeof(Header);
      });
      each<4 / chunk_size<Real>>([&](int n) {
        const auto chunk = gather_chunk<V>(headers, std::ptrdiff_t{n} * chunk_bytes);
        each<chunk_size<Real>>([&](int k) { range_[n * chunk_size<Real> + k] = chunk[k]; });
      });
    } else {
      each<lanes, lanes>([&](int lane) { headers[lane] = table.block; });
      each<4>([&](int k) { range_[k] = (&stored_at<Real>(table.block))[k]; });
    }
    each<lanes, lanes>(
        [&](int lane) { cells_[lane] = table.block + stored_at<Header>(headers[lane]).cells; });
  }

  /// `x`, or the end that it is beyond. It is NaN if `x` is, or if there is no such member.
  ODEFUSE_DETAIL_INLINE V inside(V x) const {
    if constexpr (banked) x = select(exists_, x, Real(not_a_number<Real>));
    return min(max(x, range_[0]), range_[1]);
  }

  /// The number of the cell of `x` is this, rounded down. NaN gives the last.
  ODEFUSE_DETAIL_INLINE V position(const V& x) const {
    return min(range_[3], max((x - range_[0]) * range_[2], Real(0)));
  }

  /// The piece at the middle of a cell.
  ODEFUSE_DETAIL_INLINE const char* piece(int lane, std::ptrdiff_t cell) const {
    return cells_[lane] + (&stored_at<std::int64_t>(cells_[lane]))[cell];
  }

 private:
  Vec<V, 4> range_;  ///< the first members of a header
  LaneAddresses<V> cells_;
  [[no_unique_address]] std::conditional_t<banked, MaskOf<V>, Nothing> exists_;
};

/// Where each lane of `x` is in its table. Beyond an end, it is at that end.
template <class V>
class TablePlace {
  static constexpr int lanes = lanes_of<V>;
  using Real = RealOf<V>;

 public:
  template <class Member>
  ODEFUSE_DETAIL_INLINE TablePlace(const TableRead& table, const Member& member, const V& x) : table_(table) {
    const TableCells<V, Member> cells(table, member);
    const V position = cells.position(x);
    find(cells, x, [&](int lane) { return static_cast<std::ptrdiff_t>(lane_of(position, lane)); });
  }

  /// For a caller that has found the `cell(lane)` of `x` already.
  template <class Member, class Cell>
  ODEFUSE_DETAIL_INLINE TablePlace(const TableRead& table, const TableCells<V, Member>& cells, const V& x,
                                   Cell cell)
      : table_(table) {
    find(cells, x, cell);
  }

  /// Derivative number `order` in x of one part of the entries, in `Count` columns from `first`. The terms
  /// are read `Chunks` at a time, after a single one if they do not come out even.
  template <int Count, int Chunks = 1>
  ODEFUSE_DETAIL_INLINE Vec<V, Count> evaluate(int part, int first, int order) const {
    LaneAddresses<V> at = piece_;
    // An end value does not depend on where the end is, as the polynomial next to it does.
    if (part > 0) {
      each_lane(below_, [&](int lane) { at[lane] -= table_.piece_bytes(); });
      each_lane(above_, [&](int lane) { at[lane] += table_.piece_bytes(); });
    }
    Vec<V, Count> sums;
    // Horner's rule, over the chunks whose first power is `lowest`.
    const auto add_chunks = [&]<int Many>(Int<Many> /*chunks*/, int lowest, bool highest) {
      constexpr int width = Many * chunk_size<Real>;
      each<Count>([&](int c) {
        const std::ptrdiff_t term =
            (std::ptrdiff_t{part} * table_.columns + first + c) * table_.terms + lowest;
        const auto chunk = gather_chunk<V, Many>(at, chunk_bytes + term * sizeof(Real));
        each<width>([&](int k) {
          const int power = lowest + width - 1 - k;
          int factor = 1;
          for (int n = 0; n < order; ++n) factor *= power - n;
          const V coefficient = static_cast<Real>(factor) * chunk[width - 1 - k];
          if (highest && k == 0) {
            sums[c] = order == 0 ? coefficient : coefficient + 0 * theta_;
          } else if (order == 0 || power >= order) {
            sums[c] = sums[c] * theta_ + coefficient;
          }
        });
      });
    };
    constexpr int stride = Chunks * chunk_size<Real>;
    int lowest = table_.terms;
    if (Chunks > 1 && lowest % stride != 0) {
      add_chunks(Int<1>{}, lowest -= chunk_size<Real>, true);
    } else {
      add_chunks(Int<Chunks>{}, lowest -= stride, true);
    }
    while (lowest > 0) add_chunks(Int<Chunks>{}, lowest -= stride, false);
    for (int n = 0; n < order; ++n)
      each<Count>([&](int c) { sums[c] *= select(below_ || above_, Real(0), inverse_width_); });
    return sums;
  }

  ODEFUSE_DETAIL_INLINE const char* coefficients(int lane) const { return piece_[lane] + chunk_bytes; }

  /// What a read of a cubic multiplies each of those by.
  ODEFUSE_DETAIL_INLINE Vec<V, cubic_terms> weights() const {
    Vec<V, cubic_terms> of_power{Real(1), theta_, theta_ * theta_, theta_ * theta_ * theta_};
    const V scale = select(below_ || above_, Real(0), inverse_width_);
    for (int n = 0; n < table_.order; ++n)
      of_power = {Real(0), of_power[0] * scale, 2 * of_power[1] * scale, 3 * of_power[2] * scale};
    return of_power;
  }

 private:
  template <class Cells, class Cell>
  ODEFUSE_DETAIL_INLINE void find(const Cells& cells, const V& x, Cell cell) {
    const V inside = cells.inside(x);
    each<lanes, lanes>([&](int lane) { piece_[lane] = cells.piece(lane, cell(lane)); });
    measure(inside);
    if (const MaskOf<V> off = theta_ < 0 || theta_ >= 1; any(off)) {
      const V position = cells.position(x);  // again, so that the usual path need not keep the cells
      const auto search = [&](int lane) {
        const auto own = static_cast<std::ptrdiff_t>(lane_of(position, lane));
        if ((lane_bits(off) >> lane & 1U) != 0)
          piece_[lane] = find_piece(cells.piece(lane, own - 1), cells.piece(lane, own + 1),
                                    table_.piece_bytes(), lane_of(inside, lane));
      };
      if constexpr (unrolls_rare_paths<V>) {
        each<lanes, lanes>(search);
      } else {
        each_lane(off, search);
      }
      measure(inside);
    }
    below_ = x < inside;
    above_ = x > inside;
  }

  ODEFUSE_DETAIL_INLINE void measure(const V& x) {
    const auto interval = gather_chunk<V>(piece_, 0);
    inverse_width_ = interval[1];
    theta_ = (x - interval[0]) * inverse_width_;
  }

  const TableRead& table_;
  LaneAddresses<V> piece_;
  V theta_;  ///< NaN if x is, or if there is no such member
  V inverse_width_;
  MaskOf<V> below_;
  MaskOf<V> above_;
};

}  // namespace odefuse::detail
