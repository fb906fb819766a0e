// Runs `advance` on a device: one kernel, on the caller's arrays where the device can reach them, and on
// packed copies of those in ordinary host memory.
#pragma once

#include <cstring>
#include <vector>

#include "odefuse/gpu/budget.hpp"
#include "odefuse/gpu/checks.hpp"
#include "odefuse/gpu/kept_block.hpp"
#include "odefuse/output/cell_observer.hpp"

namespace odefuse::detail {

template <class Runtime>
class CellLauncher {
  /// The workspace grows with the number of cells until the device is full of threads. It starts at this
  /// size, so that small systems never allocate again.
  static constexpr std::size_t least_workspace_bytes = std::size_t{64} << 20;

 public:
  CellLauncher(Runtime& runtime, KeptBlock& block) : runtime_(runtime), block_(block) {}

  /// The solve holds `shared_bytes` of the device's memory already.
  template <class Integrator, class I>
  void launch(const Integrator& integrator, CellSource<I> source, bool asynchronous, std::size_t shared_bytes,
              std::size_t memory_limit) {
    using Config = SolveConfig<Integrator, CellObserver<Integrator, true>>;
    const std::uint64_t rows = source.count;
    if (rows == 0) return;
    const std::size_t copy_bytes = bytes_to_copy(source, asynchronous);
    const std::size_t thread_bytes = detail::thread_bytes(integrator);
    if (rows > planned_rows_ || copy_bytes > planned_copy_bytes_ || thread_bytes > planned_thread_bytes_) {
      const KernelFacts kernel = runtime_.template describe<Config, CellSource<I>>();
      const std::uint64_t wanted = std::max<std::uint64_t>(rows, least_workspace_bytes / (thread_bytes + 1));
      const Demand demand{wanted,
                          0,
                          thread_bytes,
                          shared_bytes + copy_bytes + 3 * device_alignment,
                          kernel.stack_bytes,
                          kernel.resident_threads,
                          wanted};
      threads_ = fit_threads(demand, runtime_.usable_bytes() + shared_bytes + block_.bytes(), memory_limit);
      planned_rows_ = wanted;
      planned_copy_bytes_ = copy_bytes;
      planned_thread_bytes_ = thread_bytes;
    }
    if (!counts_) {
      counts_ = runtime_.allocate(sizeof(CellCounts));
      runtime_.fill(counts_.get(), 0, sizeof(CellCounts));
    }
    const std::size_t first_copy = device_alignment + device_aligned(threads_ * thread_bytes);
    char* const block = block_.reserve(runtime_, first_copy + copy_bytes);

    CellSource<I> callers = source;
    if (copy_bytes > 0) copy_in(source, block + first_copy, copy_bytes);
    Launch<Config, CellSource<I>> launch{
        {integrator, {{}, source.cells, reinterpret_cast<CellCounts*>(counts_.get())}},
        source,
        {rows},
        reinterpret_cast<unsigned long long*>(block)};
    launch.share_out(block + device_alignment, threads_);
    runtime_.fill(launch.queue, 0, sizeof *launch.queue);
    runtime_.launch(launch, std::min<std::uint64_t>(threads_, whole_warps(rows)));
    launched_ += rows;
    if (copy_bytes > 0) copy_out(callers, block + first_copy, copy_bytes);
  }

  std::uint64_t wait() {
    if (launched_ == 0) return 0;
    runtime_.synchronise();
    CellCounts counts;
    runtime_.download(&counts, counts_.get(), sizeof counts);
    const CellCounts before = std::exchange(reported_, counts);
    if (counts.finished - before.finished != std::exchange(launched_, 0)) throw_unsolved();
    return counts.failed - before.failed;
  }

 private:
  /// Calls `body(array, is_input, offset)` for each array that has a copy, and returns their size.
  template <class I, class Body>
  std::size_t each_copied(CellSource<I>& source, Body body) const {
    std::size_t offset = 0;
    source.cells.each_given([&]<class Array>(const char* subject, Array& array, bool is_input) {
      if (runtime_.reaches(array.data))
        return require_same_device(subject, runtime_.space_of(array.data), runtime_.device());
      body(array, is_input, offset);
      offset += device_aligned(source.count * Array::width * sizeof(*array.data));
    });
    return offset;
  }

  template <class I>
  std::size_t bytes_to_copy(CellSource<I>& source, bool asynchronous) const {
    const std::size_t bytes = each_copied(source, [](const auto&... /*unused*/) {});
    if (bytes > 0 && asynchronous) {
      throw_invalid_argument(
          "advance_async needs every array of Cells in device, managed or pinned memory, and one is in "
          "ordinary host memory; move it, or call advance");
    }
    return bytes;
  }

  /// Calls `body(element of the caller's, its place in the copy)`. A copy is laid out [component][cell].
  template <class Array, class Body>
  void each_element(const Array& array, std::uint64_t cells, std::size_t offset, Body body) {
    for (std::uint64_t cell = 0; cell < cells; ++cell) {
      for (int k = 0; k < Array::width; ++k)
        body(array(cell, k), copies_.data() + offset + (k * cells + cell) * sizeof(*array.data));
    }
  }

  /// Points `source` at the copies.
  template <class I>
  void copy_in(CellSource<I>& source, char* device, std::size_t bytes) {
    runtime_.synchronise();  // Earlier work on the stream may be using the block, or writing the arrays.
    copies_.resize(std::max(copies_.size(), bytes));
    each_copied(source, [&]<class Array>(Array& array, bool is_input, std::size_t offset) {
      if (is_input)
        each_element(array, source.count, offset,
                     [](const auto& x, char* copy) { std::memcpy(copy, &x, sizeof x); });
      array = {reinterpret_cast<typename Array::Element*>(device + offset), 1,
               static_cast<std::ptrdiff_t>(source.count)};
    });
    runtime_.upload(device, copies_.data(), bytes);
  }

  template <class I>
  void copy_out(CellSource<I>& callers, const char* device, std::size_t bytes) {
    runtime_.synchronise();
    runtime_.download(copies_.data(), device, bytes);
    each_copied(callers, [&]<class Array>([[maybe_unused]] Array& array, bool /*is_input*/,
                                          [[maybe_unused]] std::size_t offset) {
      if constexpr (!std::is_const_v<typename Array::Element>)
        each_element(array, callers.count, offset,
                     [](auto& x, const char* copy) { std::memcpy(static_cast<void*>(&x), copy, sizeof x); });
    });
  }

  Runtime& runtime_;
  KeptBlock& block_;
  std::shared_ptr<char> counts_;
  std::vector<char> copies_;
  CellCounts reported_;
  std::uint64_t launched_ = 0;  ///< cells, since the last wait
  std::uint64_t planned_rows_ = 0;
  std::size_t planned_copy_bytes_ = 0;
  std::size_t planned_thread_bytes_ = 0;
  std::size_t threads_ = 0;
};

}  // namespace odefuse::detail
