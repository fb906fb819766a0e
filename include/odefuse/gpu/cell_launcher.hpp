// Runs `advance` on a device: one kernel, on the caller's arrays where the device can reach them, and on
// packed copies of those in ordinary host memory.
#pragma once

#include <cstring>
#include <vector>

#include "odefuse/gpu/checks.hpp"
#include "odefuse/gpu/resources.hpp"
#include "odefuse/gpu/workers.hpp"
#include "odefuse/output/cell_observer.hpp"

namespace odefuse::detail {

template <class Runtime>
class CellLauncher {
  /// The workspace grows with the number of cells until the device is full of workers. It starts at this
  /// size, so that small systems never allocate again.
  static constexpr std::size_t least_workspace_bytes = std::size_t{64} << 20;

 public:
  explicit CellLauncher(DeviceResources<Runtime>& device) : device_(device), runtime_(device.runtime) {}

  template <class Integrator, class I>
  void launch(const Integrator& integrator, CellSource<I> source, bool asynchronous) {
    using Config = SolveConfig<Integrator, CellObserver<Integrator, false>>;
    const std::uint64_t rows = source.count;
    if (rows == 0) return;
    const std::size_t copy_bytes = bytes_to_copy(source, asynchronous);
    Config config{integrator, {}};
    const Workers<Runtime, Config, CellSource<I>> workers(runtime_, config);
    const KernelFacts& kernel = workers.facts;
    if (rows > planned_rows_ || copy_bytes > planned_copy_bytes_ ||
        kernel.worker_bytes > planned_worker_bytes_) {
      const std::size_t each = std::max<std::size_t>(kernel.worker_bytes, 1);
      const std::size_t held = device_.held.workspace_bytes;
      const std::uint64_t wanted = std::max<std::uint64_t>(rows, least_workspace_bytes / each);
      const std::size_t room =
          find_room({wanted, 0, held + copy_bytes + 3 * device_alignment, wanted, kernel},
                    device_.free_bytes() + held, device_.memory_limit);
      workers_ = fit_workers(kernel, wanted, room / each);
      planned_rows_ = wanted;
      planned_copy_bytes_ = copy_bytes;
      planned_worker_bytes_ = kernel.worker_bytes;
    }
    if (!counts_) {
      counts_ = runtime_.allocate(sizeof(LaunchCounts));
      runtime_.fill(counts_.get(), 0, sizeof(LaunchCounts));
    }
    const std::size_t first_copy = device_aligned(workers_ * kernel.worker_bytes);
    char* const block = device_.reserve(first_copy + copy_bytes, 0).workspace;

    CellSource<I> callers = source;
    if (copy_bytes > 0) copy_in(source, block + first_copy, copy_bytes);
    config.observer.cells = source.cells;
    auto* counts = reinterpret_cast<LaunchCounts*>(counts_.get());
    runtime_.fill(&counts->taken, 0, sizeof counts->taken);
    workers.launch({config, source, {rows}, counts}, block, fit_workers(kernel, rows, workers_));
    launched_ += rows;
    if (copy_bytes > 0) copy_out(callers, block + first_copy, copy_bytes);
  }

  std::uint64_t wait() {
    if (launched_ == 0) return 0;
    runtime_.synchronise();
    LaunchCounts counts;
    runtime_.download(&counts, counts_.get(), sizeof counts);
    const LaunchCounts before = std::exchange(reported_, counts);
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

  DeviceResources<Runtime>& device_;
  Runtime& runtime_;
  std::shared_ptr<char> counts_;
  std::vector<char> copies_;
  LaunchCounts reported_;
  std::uint64_t launched_ = 0;  ///< cells, since the last wait
  std::uint64_t planned_rows_ = 0;
  std::size_t planned_copy_bytes_ = 0;
  std::size_t planned_worker_bytes_ = 0;
  std::size_t workers_ = 0;
};

}  // namespace odefuse::detail
