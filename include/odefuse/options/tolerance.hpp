// Absolute tolerances. One number for all components needs no allocation, so a kernel can make it.
#pragma once

#include <initializer_list>
#include <vector>

#include "odefuse/core/number.hpp"
#include "odefuse/host/errors.hpp"

namespace odefuse {
namespace detail {

template <class Range>
concept NumberRange = requires(Range& range) {
  std::end(range);
  requires Arithmetic<std::remove_cvref_t<decltype(*std::begin(range))>>;
};

template <NumberRange Range>
std::vector<double> copy_numbers(Range&& range) {
  std::vector<double> numbers;
  if constexpr (requires { std::size(range); }) numbers.reserve(std::size(range));
  for (const auto& number : range) numbers.push_back(static_cast<double>(number));
  return numbers;
}

/// An optional list in host memory. A kernel can carry it along, and reads it as empty.
class HostList {
 public:
  HostList() = default;
  explicit HostList(std::vector<double> values) : values_(new std::vector<double>(std::move(values))) {}

  ODEFUSE_HD HostList(const HostList& other) : values_(other.values_) {
#if !defined(__CUDA_ARCH__)
    if (values_ != nullptr) values_ = new std::vector<double>(*values_);
#endif
  }

  ODEFUSE_HD HostList& operator=(HostList other) noexcept {
    const std::vector<double>* old = values_;
    values_ = other.values_;
    other.values_ = old;
    return *this;
  }

  ODEFUSE_HD explicit operator bool() const { return values_ != nullptr; }

#if defined(__CUDA_ARCH__)
  ODEFUSE_HD ~HostList() {}
  ODEFUSE_HD std::size_t size() const { return 0; }
  ODEFUSE_HD double operator[](std::size_t /*i*/) const { return 0; }
#else
  ODEFUSE_HD ~HostList() { delete values_; }
  ODEFUSE_HD std::size_t size() const { return values_->size(); }
  ODEFUSE_HD double operator[](std::size_t i) const { return (*values_)[i]; }
#endif

 private:
  const std::vector<double>* values_ = nullptr;
};

struct ToleranceAccess;

}  // namespace detail

/// The type of `Adaptive::atol`: one absolute tolerance for all states, or a list with one for each. The
/// solve throws `std::invalid_argument` for a list of another length.
class Tolerance {
 public:
  /// One for all states.
  template <detail::Arithmetic X>
  ODEFUSE_HD Tolerance(X value) : shared_(static_cast<double>(value)) {}
  /// One for each state.
  Tolerance(std::initializer_list<double> values) : list_(std::vector<double>(values)) {}
  /// One for each state, from a range of numbers.
  template <detail::NumberRange Range>
  Tolerance(const Range& values) : list_(detail::copy_numbers(values)) {}

  /// The tolerance of each of `n` states.
  /// @throws std::invalid_argument if this is a list of another length
  std::vector<double> for_components(std::size_t n) const;

 private:
  friend struct detail::ToleranceAccess;

  double shared_ = 0;
  detail::HostList list_;
};

namespace detail {

struct ToleranceAccess {
  template <class Checks>
  ODEFUSE_HD static bool fits(const Tolerance& atol, std::size_t n, Checks& checks) {
    if (!atol.list_ || atol.list_.size() == n) return true;
    checks.refuse("atol lists ", atol.list_.size(), " values and the system has ", n,
                  " states; give one number, or one for each state");
    return false;
  }

  ODEFUSE_HD static double at(const Tolerance& atol, std::size_t i) {
    return atol.list_ ? atol.list_[i] : atol.shared_;
  }
};

}  // namespace detail

inline std::vector<double> Tolerance::for_components(std::size_t n) const {
  detail::ThrowingChecks checks;
  detail::ToleranceAccess::fits(*this, n, checks);
  std::vector<double> values(n);
  for (std::size_t i = 0; i < n; ++i) values[i] = detail::ToleranceAccess::at(*this, i);
  return values;
}

}  // namespace odefuse
