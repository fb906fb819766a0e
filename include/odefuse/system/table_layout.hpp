// How tables lie in memory, and how a view refers to them. One block holds a bank: the headers of its
// members, and then their data. A table is a bank of one. The block of an array is its entries alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

/// Where memory is: on the host, or on the GPU with a number from 0 up.
inline constexpr int host_space = -1;

/// The first word of a view: its memory space, under a signature by which the views inside a user's functor
/// can be found.
class Residence {
 public:
  Residence() = default;  ///< of a view of no table
  explicit constexpr Residence(int space)
      : bits_(signature + step * static_cast<std::uint64_t>(space - host_space)) {}

  ODEFUSE_DETAIL_INLINE bool known() const {
    return (bits_ - signature) % step == 0 && (bits_ - signature) / step < spaces;
  }
  ODEFUSE_DETAIL_INLINE int space() const {
    return static_cast<int>((bits_ - signature) / step) + host_space;
  }

 private:
  static constexpr std::uint64_t signature = 0x9d2c'5680'0def'04a7;
  /// The space is in the high bytes. Padding may hold what is left of another view, and the small member
  /// before that padding then spoils the signature.
  static constexpr std::uint64_t step = std::uint64_t{1} << 48;
  static constexpr std::uint64_t spaces = 1024;
  std::uint64_t bits_ = 0;
};

inline constexpr int cubic_terms = 4;

/// The part that all views share.
struct TableHandle {
  Residence residence;
  const char* device_block = nullptr;
  const void* host_block = nullptr;  ///< on a GPU, while `watched`, a `RowWatch` instead
  std::int32_t members = 0;          ///< of a bank; of an array, the product of all extents but the last
  std::int16_t terms = cubic_terms;  ///< of each polynomial, in whole chunks
  bool watched = false;

  /// Null if this code cannot read it. The host can read any view, as it runs functors to analyse them.
  ODEFUSE_DETAIL_INLINE const char* block() const {
    return compiling_for_gpu ? device_block : static_cast<const char*>(host_block);
  }
};

/// Calls `body(offset, residence)` for each `TableHandle` among the members of `functor`, at any depth.
ODEFUSE_DETAIL_MAY_CALL_HOST template <class F, class Body>
ODEFUSE_DETAIL_INLINE void each_handle([[maybe_unused]] const F& functor, [[maybe_unused]] Body body) {
  if constexpr (sizeof(F) >= sizeof(TableHandle) && alignof(F) >= alignof(TableHandle)) {
    const auto* bytes = &reinterpret_cast<const char&>(functor);
    for (std::size_t offset = 0; offset + sizeof(TableHandle) <= sizeof(F); offset += alignof(TableHandle)) {
      Residence word;
      memcpy(static_cast<void*>(&word), bytes + offset, sizeof word);
      if (word.known()) body(offset, word);
    }
  }
}

/// A copy of `functor`, in which `change(handle)` has been called for each of those.
template <class F, class Change>
ODEFUSE_DETAIL_INLINE F with_changed_handles(const F& functor, Change change) {
  F copy = functor;
  detail::each_handle(functor, [&](std::size_t offset, Residence /*word*/) {
    change(*reinterpret_cast<TableHandle*>(&reinterpret_cast<char&>(copy) + offset));
  });
  return copy;
}

/// A copy whose views of the host's `block` are views of no table.
template <class F>
ODEFUSE_DETAIL_INLINE F blanked_copy(const F& functor, const void* block) {
  return detail::with_changed_handles(functor, [block](TableHandle& handle) {
    if (handle.host_block == block) handle.host_block = handle.device_block = nullptr;
  });
}

/// A pack reads this many neighbouring numbers for each lane at once.
inline constexpr int chunk_bytes = 16;
template <class Real>
inline constexpr int chunk_size = chunk_bytes / sizeof(Real);

/// One member of a bank. Its places are in bytes from the start of the block.
///
/// A piece is the polynomial on one interval, in theta = (x - start) / width. Its first chunk holds the start
/// and 1 / width, and its coefficients follow as [part of a dual number][column][power]. After the last
/// interval comes a closing piece: the same polynomial about the last row, which is so read at theta = 0 and
/// without rounding, as the other rows are. A constant piece on each side of all these holds the end values.
///
/// The range is cut into even cells. Each holds the place of the piece at its middle, counted from the first
/// cell. One before them holds the first piece, and two after them the closing one.
template <class Real>
struct alignas(chunk_bytes) TableHeader {
  Real low;
  Real high;
  Real cell_density;
  Real cell_count;
  std::int64_t cells;
  std::int64_t rows;       ///< the ends of the intervals, before any logarithm
  std::int64_t roughness;  ///< a tree of `2 leaves` bytes; see row_watch.hpp
  std::int32_t intervals;
  std::int32_t leaves;
};

/// What the host reads through a view of no table: NaN. A branch around each lookup would do as well, but GCC
/// would then keep the zeros of dy that a right-hand side overwrites.
template <class Real, int Series>
struct BlankTable {
  TableHeader<Real> header{-infinity<Real>, infinity<Real>, 0, 0, sizeof header, 0, 0, 0, 0};
  std::int64_t cell = sizeof cell;
  Real piece[chunk_size<Real> + Series * cubic_terms] = {not_a_number<Real>};
};

template <class Real, int Series>
inline constexpr BlankTable<Real, Series> blank_table{};

// NOLINTNEXTLINE(performance-enum-size): a tape hashes the bytes of a `TableRead`, so that has no padding.
enum class LookupKind : std::int16_t {
  polynomial,
  element,  ///< of an array, and the `columns - 1` after it
  search,   ///< the number of elements that are at most x
};

/// A read of any table or array, as a recorded graph holds it.
struct TableRead {
  const char* block;  ///< null for one that gives NaN
  int members;
  int terms;  ///< of a polynomial; of an array, its last extent
  int columns;
  int parts;  ///< of an entry: its value and its derivatives
  int order;  ///< of the derivative in x
  std::int16_t real_bytes;
  LookupKind kind;

  bool operator==(const TableRead&) const = default;

  ODEFUSE_DETAIL_INLINE constexpr std::ptrdiff_t piece_bytes() const {
    return chunk_bytes + std::ptrdiff_t{parts} * columns * terms * real_bytes;
  }
};

}  // namespace odefuse::detail
