// The data of a table, a bank or an array, with a copy on each device that has asked for one.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "odefuse/backend/executor.hpp"
#include "odefuse/options/option_kinds.hpp"
#include "odefuse/system/table_view.hpp"

namespace odefuse::detail {

/// Copies share their data, which never change.
class SharedBlock {
 public:
  SharedBlock() = default;
  SharedBlock(std::vector<char> bytes, std::size_t members, int terms) : data_(std::make_shared<Data>()) {
    data_->bytes = std::move(bytes);
    data_->members = static_cast<std::int32_t>(members);
    data_->terms = static_cast<std::int16_t>(terms);
  }

  const std::vector<char>& bytes() const { return data().bytes; }
  int members() const { return data().members; }

  /// For a GPU, the first call copies the data there.
  template <class Backend>
  TableHandle handle(const Backend& backend) const {
    const int space = Executor<Backend>::memory_space(backend);
    const std::lock_guard lock(data().mutex);
    std::shared_ptr<const void>& copy = data_->copies[space];
    if (!copy) copy = Executor<Backend>::upload_table(backend, bytes().data(), bytes().size());
    return {Residence(space), static_cast<const char*>(copy.get()), bytes().data(), data_->members,
            data_->terms};
  }

 private:
  struct Data {
    std::vector<char> bytes;
    std::int32_t members = 0;
    std::int16_t terms = 0;
    std::mutex mutex;
    std::map<int, std::shared_ptr<const void>> copies;

    Data() { ++live_tables(); }
    ~Data() { --live_tables(); }
  };

  Data& data() const {
    if (!data_) throw_invalid_argument("this table, bank or array has been moved from");
    return *data_;
  }

  std::shared_ptr<Data> data_;
};

}  // namespace odefuse::detail
