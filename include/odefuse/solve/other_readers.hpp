// Refuses a gradient by the entries of a table that an event, an action or a time may read too. Dual numbers
// differentiate those functors, and know nothing of the entries.
#pragma once

#include <cstring>

#include "odefuse/host/errors.hpp"
#include "odefuse/integrate/integrator.hpp"
#include "odefuse/system/table_layout.hpp"

namespace odefuse::detail {

template <class I>
struct OtherReaders {
  const void* block;

  /// `x` is a `Tuple` of parts or conditions, one of those, or a tree of legs.
  template <class X>
  void refuse([[maybe_unused]] const X& x) const {
    if constexpr (requires { x.head; }) {
      refuse(x.head);
      refuse(x.tail);
    }
    if constexpr (requires { x.early; }) {
      refuse(x.early);
      refuse(x.late);
    }
    if constexpr (requires { x.conditions; }) refuse(x.conditions);
    if constexpr (requires { *x.test; }) check("a condition", *x.test);
    if constexpr (requires { *x.action; }) check("an action", *x.action);
    if constexpr (requires { *x.times; }) check("a functor of times", *x.times);
    // One that returns a plain number has no derivatives, as in forward mode.
    if constexpr (requires(const I& ivp) { (*x.rule.time)(ivp).grad; }) check("a cutoff", *x.rule.time);
  }

 private:
  template <class F>
  void check(const char* reader, const F& functor) const {
    each_handle(functor, [&](std::size_t offset, Residence /*word*/) {
      TableHandle handle;
      std::memcpy(static_cast<void*>(&handle), &reinterpret_cast<const char&>(functor) + offset,
                  sizeof handle);
      if (handle.host_block != block) return;
      throw_invalid_argument(
          reader,
          " holds a view of a table in by_entries, and only a right-hand side is differentiated "
          "by entries; give it a second table, or use a Table of Dual");
    });
  }
};

}  // namespace odefuse::detail
