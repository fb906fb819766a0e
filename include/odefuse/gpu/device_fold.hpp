// Folds the chunks of a solve into reducers on the device.
//
// The ensemble is cut into parts, and row r belongs to part r mod `parts`. One thread takes a slot of a
// part's rows in their order, and at the end the parts are merged in a fixed tree. So the result depends
// neither on scheduling nor on the size of the chunks. Only a small `memory_limit` lowers `parts`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "odefuse/backend/numbering.hpp"
#include "odefuse/gpu/budget.hpp"
#include "odefuse/results/summary.hpp"

namespace odefuse::detail {

struct FoldTuning {
  static constexpr std::uint64_t least_rows_in_part = 64;
  static constexpr std::size_t most_threads = 16384;
  static constexpr std::size_t most_bytes = std::size_t{16} << 20;  ///< of the reducers, and of the tallies
  static constexpr std::size_t most_bytes_in_registers = 256;
  static constexpr std::size_t merged_at_once = 16;
  static constexpr std::size_t parts_of_memory_limit = 8;  ///< of which each may take one
};

/// The output of a chunk.
template <class Slot>
struct FoldedRows {
  const Record<typename Slot::value_type>* records;
  const Slot* values;
  std::size_t slots;
  Numbering numbering;

  ODEFUSE_DETAIL_INLINE void add_to(Tally& tally, std::uint64_t row, std::size_t /*slot*/) const {
    tally.add(numbering.index(row), records[row], slots);
  }

  template <class R>
  ODEFUSE_DETAIL_INLINE void add_to(R& reducer, std::uint64_t row, std::size_t slot) const {
    const auto& record = records[row];
    if (is_ok(record.status) && slot - record.first_saved < static_cast<std::size_t>(record.saved))
      reducer.add(values[row * slots + slot]);
  }
};

/// `parts` times `width` reducers, as [part][slot]. A kernel calls one of the jobs below for each.
template <class R>
struct Partials {
  R* items;
  std::size_t parts;
  std::size_t width;

  struct Copy {
    R* items;
    ODEFUSE_DETAIL_INLINE void operator()(std::size_t n) const { new (items + n + 1) R(items[0]); }
  };

  template <class Slot>
  struct Add {
    Partials partials;
    FoldedRows<Slot> rows;

    ODEFUSE_DETAIL_INLINE void operator()(std::size_t n) const {
      constexpr bool copied = sizeof(R) <= FoldTuning::most_bytes_in_registers;
      const std::size_t stride = partials.parts;
      std::conditional_t<copied, R, R&> reducer = partials.items[n];
      for (std::uint64_t row = (n / partials.width + stride - rows.numbering.first % stride) % stride;
           row < rows.numbering.rows; row += stride)
        rows.add_to(reducer, row, n % partials.width);
      if constexpr (copied) partials.items[n] = reducer;
    }
  };

  struct Merge {
    Partials partials;
    std::size_t stride;

    ODEFUSE_DETAIL_INLINE void operator()(std::size_t n) const {
      R* const slot = partials.items + n % partials.width;
      const std::size_t first = n / partials.width * stride * FoldTuning::merged_at_once;
      const std::size_t end = min(partials.parts, first + stride * FoldTuning::merged_at_once);
      for (std::size_t part = first + stride; part < end; part += stride)
        slot[first * partials.width].merge(slot[part * partials.width]);
    }
  };

  /// No parts if one alone is too much for `memory_limit`.
  static Partials sized(std::uint64_t rows, std::size_t width, std::size_t memory_limit) {
    const std::size_t each = std::max<std::size_t>(width, 1);
    const std::size_t parts = std::max<std::size_t>(
        1, std::min<std::uint64_t>({rows / FoldTuning::least_rows_in_part, FoldTuning::most_threads / each,
                                    FoldTuning::most_bytes / (each * sizeof(R))}));
    const std::size_t allowed = memory_limit / FoldTuning::parts_of_memory_limit / (each * sizeof(R));
    return {nullptr, memory_limit == 0 ? parts : std::min(parts, allowed), width};
  }

  std::size_t bytes() const { return device_aligned(parts * width * sizeof(R)); }

  void start(auto& runtime, char* memory, const R& empty) {
    items = reinterpret_cast<R*>(memory);
    if (width == 0) return;
    runtime.upload(items, &empty, sizeof empty);
    runtime.launch_each(Copy{items}, parts * width - 1);
  }

  template <class Slot>
  void add(auto& runtime, const FoldedRows<Slot>& rows) const {
    runtime.launch_each(Add<Slot>{*this, rows}, parts * width);
  }

  void finish(auto& runtime, R* merged) const {
    for (std::size_t stride = 1; stride < parts; stride *= FoldTuning::merged_at_once) {
      const std::size_t span = stride * FoldTuning::merged_at_once;
      runtime.launch_each(Merge{*this, stride}, round_up(parts, span) / span * width);
    }
    runtime.synchronise();
    if (width > 0) runtime.download(static_cast<void*>(merged), items, width * sizeof(R));
  }
};

}  // namespace odefuse::detail
