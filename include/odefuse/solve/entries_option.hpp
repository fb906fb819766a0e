// What `by_entries` returns.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "odefuse/options/gradient_options.hpp"
#include "odefuse/tables/entry_gradient.hpp"

namespace odefuse::detail {

/// A `Table`, `Table2d`, `TableBank` or `Array` of plain numbers.
template <class Owner>
concept HasEntries = requires(const Owner& owner) { EntryAccess::block(owner); };

/// With this alone the steps are not chosen for the derivatives by the entries.
struct EntriesOption {
  using OptionKind = Kind::Entries;
  struct Owner {
    SharedBlock block;
    std::size_t entry_bytes;
  };
  std::vector<Owner> owners;

  template <HasEntries... Owners>
  static EntriesOption of(const Owners&... owners) {
    return {{{EntryAccess::block(owners), EntryAccess::entry_bytes<Owners>}...}};
  }
};

struct ProbedEntriesOption : EntriesOption {
  std::vector<std::function<SharedBlock(TwinEntries&)>> make_twins;  ///< one for each owner
};

/// Sets the thread's list of twins aside, as a callback of one gradient may ask for another.
class TwinScope {
 public:
  TwinScope() = default;
  TwinScope(const TwinScope&) = delete;
  TwinScope& operator=(const TwinScope&) = delete;
  ~TwinScope() { EntryTwin::current() = outer_; }

 private:
  const EntryTwin* outer_ = std::exchange(EntryTwin::current(), nullptr);
};

}  // namespace odefuse::detail
