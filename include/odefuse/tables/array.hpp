// Plain numbers that right-hand sides read at computed indices.
#pragma once

#include <span>
#include <vector>

#include "odefuse/tables/entry_gradient.hpp"

namespace odefuse {

/// Numbers in one to three dimensions, which a right-hand side reads at computed indices through a `view`.
/// `T` may be a `Dual`. Copies share their data, which never change.
template <detail::TableEntry T, int Rank = 1>
class Array {
  static_assert(Rank >= 1 && Rank <= 3, "odefuse: an Array has one to three dimensions");

 public:
  /// `elements` are in the order of C, in which the last index runs fastest.
  /// @throws std::invalid_argument unless the extents are positive and multiply to the number of elements,
  /// which is at most 1e8
  template <detail::NumbersFor<T> Elements = std::vector<T>>
  Array(const Elements& elements, const Vec<std::int64_t, Rank>& extents) {
    using namespace detail;
    const auto count = static_cast<std::size_t>(std::size(elements));
    if (count > max_table_entries)
      throw_invalid_argument("an array of ", count, " elements is over the limit of ", max_table_entries);
    double product = 1;
    for (const std::int64_t extent : extents) {
      if (extent < 1) throw_invalid_argument("an array has the extent ", extent, "; each must be at least 1");
      product *= static_cast<double>(extent);
    }
    if (product != static_cast<double>(count))
      throw_invalid_argument("an array has ", count, " elements, and its extents multiply to ", product);
    for (int axis = 0; axis < Rank; ++axis) extents_[axis] = static_cast<int>(extents[axis]);
    const std::size_t length = extents_[Rank - 1];
    if (count / length > max_bank_members)
      throw_invalid_argument("the extents of an array before its last multiply to over ", max_bank_members);
    require_memory(count * sizeof(T), "the array", "thin it out");
    std::vector<char> bytes(count * sizeof(T));
    T* copy = reinterpret_cast<T*>(bytes.data());
    std::size_t i = 0;
    for (const auto& element : elements) {
      copy[i] = static_cast<T>(element);
      ascends_ = ascends_ && copy[i] >= copy[i % length == 0 ? i : i - 1];
      ++i;
    }
    block_ = {std::move(bytes), count / length, 0};
  }

  /// One dimension.
  template <detail::NumbersFor<T> Elements = std::vector<T>>
    requires(Rank == 1)
  explicit Array(const Elements& elements) : Array(elements, {std::size(elements)}) {}

  /// As `Table::view`.
  template <detail::OfKind<detail::Kind::Backend> Backend>
  ArrayView<T, Rank> view(const Backend& backend) const {
    return detail::ViewAccess::make<ArrayView<T, Rank>>(block_.handle(backend), extents_, ascends_);
  }

 private:
  friend struct detail::EntryAccess;
  using Entry = T;

  const detail::SharedBlock& differentiable_block() const
    requires detail::Arithmetic<T>
  {
    return block_;
  }

  static std::vector<double> by_entries(const std::vector<double>& by_numbers) { return by_numbers; }

  /// The size of every element is the largest magnitude of any.
  detail::SharedBlock twin(detail::TwinEntries& twins) const {
    std::vector<char> bytes = block_.bytes();
    const std::span elements(reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T));
    double size = 0;
    for (const double element : elements) size = std::max(size, detail::TwinEntries::size_of<T>(element));
    for (std::size_t n = 0; n < elements.size(); ++n) {
      std::size_t index_sum = 0;
      std::size_t rest = n;
      for (int axis = Rank - 1; axis >= 0; rest /= extents_[axis--]) index_sum += rest % extents_[axis];
      elements[n] = static_cast<T>(twins.next(size, index_sum));
    }
    return {std::move(bytes), static_cast<std::size_t>(block_.members()), 0};
  }

  detail::SharedBlock block_;
  Vec<int, Rank> extents_{};
  bool ascends_ = true;
};

}  // namespace odefuse
