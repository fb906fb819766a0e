// The caller's arrays that `advance` works on, and their checks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>

#include "odefuse/host/memory_range.hpp"
#include "odefuse/output/cell_observer.hpp"

namespace odefuse {
namespace detail {

/// An `X`, or a `Vec` or `std::array` of them.
template <class Element, class X>
concept MadeOf = std::is_convertible_v<Element*, X*> ||
                 ((foreign_size<std::remove_const_t<Element>> > 0 || is_vec<std::remove_const_t<Element>>) &&
                  std::is_convertible_v<decltype(std::declval<Element&>().data()), X*>);

struct FieldAccess;

}  // namespace detail

/// One of your own arrays, with its layout. Component `k` of cell `i` is element `i * cell_stride + k *
/// component_stride`, counted in `X`s. By default the cells follow one another.
template <class X>
class Field {
 public:
  /// A field that is not given.
  Field() = default;

  /// From a pointer to cell 0, whose array is taken on trust. Strides may be negative.
  template <detail::MadeOf<X> Element>
  Field(Element* first, std::optional<std::ptrdiff_t> cell_stride = {}, std::ptrdiff_t component_stride = 1)
      : data_(reinterpret_cast<X*>(first)), cell_stride_(cell_stride), component_stride_(component_stride) {
    if constexpr (!std::is_convertible_v<Element*, X*>) element_width_ = sizeof(Element) / sizeof(X);
  }

  /// From a contiguous container, whose size `advance` checks.
  template <detail::MemoryRange Range>
    requires(!std::is_array_v<Range> &&
             detail::MadeOf<std::remove_pointer_t<decltype(detail::locate(std::declval<Range&>()).data)>, X>)
  Field(Range& range, std::optional<std::ptrdiff_t> cell_stride = {}, std::ptrdiff_t component_stride = 1)
      : Field(detail::locate(range).data, cell_stride, component_stride) {
    size_ = detail::locate(range).size * sizeof(*detail::locate(range).data) / sizeof(X);
  }

 private:
  friend struct detail::FieldAccess;

  X* data_ = nullptr;
  std::optional<std::ptrdiff_t> cell_stride_;
  std::ptrdiff_t component_stride_ = 1;
  std::size_t element_width_ = 0;  ///< of the caller's vectors, if the elements are such
  std::optional<std::size_t> size_;
};

/// The arrays of a simulation that `advance` works on. `T` is the number type of the `Ivp`.
template <class T>
struct Cells {
  std::size_t count = 0;               ///< the number of cells
  Field<T> y = {};                     ///< the states, which are advanced in place
  Field<const T> p = {};               ///< the parameters; with a cell stride of 0 all cells share them
  Field<detail::RealOf<T>> step = {};  ///< the step sizes, kept from call to call; 0 at first, for automatic
  Field<Status> status = {};           ///< how each cell ended in this call
  Field<T> t_end = {};                 ///< optional: the time that each cell reached
  Field<Stats<T>> stats = {};          ///< optional: the work of this call
  Field<std::uint32_t> switches = {};  ///< the side of a switch without a cutoff; kept like `step`
};

namespace detail {

struct FieldAccess {
  /// `need` is why the field must be given, or null if it may be left out.
  template <int Width, class X>
  static CellArray<X, Width> check(const char* name, const Field<X>& field, std::size_t cells,
                                   const char* need) {
    if (Width == 0 || cells == 0) return {};
    if (field.data_ == nullptr && !field.size_) {
      if (need != nullptr) throw_invalid_argument("Cells::", name, " is not set; it holds ", need);
      return {};
    }
    if (!field.cell_stride_ && field.element_width_ != 0 && field.element_width_ != Width) {
      throw_invalid_argument("Cells::", name, " holds vectors of ", field.element_width_,
                             " numbers, and a cell has ", Width, "; give the cell stride if that is meant");
    }
    const CellArray<X, Width> array{field.data_, field.cell_stride_.value_or(Width),
                                    Width > 1 ? field.component_stride_ : 0};
    const auto count = static_cast<std::ptrdiff_t>(cells);
    if (field.size_)
      check_bounds(name, array.cell_stride * (count - 1), array.component_stride * (Width - 1), *field.size_);
    if (!std::is_const_v<X> && overlaps(array.cell_stride, count, array.component_stride, Width)) {
      throw_invalid_argument("Cells::", name, " has the cell stride ", array.cell_stride,
                             " and the component stride ", array.component_stride, ", which put two of the ",
                             cells, " x ", Width, " elements that are written in one place");
    }
    return array;
  }

 private:
  static void check_bounds(const char* name, std::ptrdiff_t last_cell, std::ptrdiff_t last_component,
                           std::size_t size) {
    if (last_cell < 0 || last_component < 0)
      throw_invalid_argument("Cells::", name,
                             " has a negative stride, which leaves its container; give a pointer to cell 0");
    if (std::cmp_greater_equal(last_cell + last_component, size)) {
      throw_invalid_argument("Cells::", name, " has ", size, " elements, and its count and strides need ",
                             last_cell + last_component + 1);
    }
  }

  /// Whether i a = k b has a solution with |i| < cells and |k| < width, other than zero.
  static bool overlaps(std::ptrdiff_t a, std::ptrdiff_t cells, std::ptrdiff_t b, std::ptrdiff_t width) {
    const std::ptrdiff_t divisor = std::gcd(a, b);
    return divisor == 0 ? cells > 1 || width > 1
                        : std::abs(b) / divisor < cells && std::abs(a) / divisor < width;
  }
};

template <class I>
CellArrays<I> checked_arrays(const Cells<ScalarOf<I>>& cells, bool flagged) {
  const std::size_t count = cells.count;
  if (count > unlimited / 2)
    throw_invalid_argument("Cells::count is ", static_cast<std::ptrdiff_t>(count),
                           "; it must not be negative");
  const char* side =
      "the side of each cell's switch_when, auto_switch or switch_by, as a std::uint32_t that is 0 at first";
  return {FieldAccess::check<IvpShape<I>::states>("y", cells.y, count, "the states"),
          FieldAccess::check<IvpShape<I>::parameters>("p", cells.p, count, "the parameters"),
          FieldAccess::check<1>("step", cells.step, count, "a step size for each cell, which is 0 at first"),
          FieldAccess::check<1>("status", cells.status, count, "how each cell's step ended"),
          FieldAccess::check<1>("t_end", cells.t_end, count, nullptr),
          FieldAccess::check<1>("stats", cells.stats, count, nullptr),
          FieldAccess::check<1>("switches", cells.switches, flagged ? count : 0, side)};
}

}  // namespace detail
}  // namespace odefuse
