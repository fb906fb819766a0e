// A `std::optional<double>` that a kernel can make and read, which the standard one is not without a flag to
// nvcc. It converts to and from that type, and has its members.
#pragma once

#include <compare>
#include <optional>
#include <type_traits>

#include "odefuse/core/config.hpp"

namespace odefuse::detail {

class OptionalStep {
 public:
  using value_type = double;

  OptionalStep() = default;
  ODEFUSE_HD constexpr OptionalStep(std::nullopt_t /*none*/) {}
  template <class X>
    requires std::is_convertible_v<const X&, double>
  ODEFUSE_HD constexpr OptionalStep(const X& value) : value_(static_cast<double>(value)), given_(true) {}
  template <class X>
  constexpr OptionalStep(const std::optional<X>& other)
      : OptionalStep(other ? OptionalStep(*other) : OptionalStep()) {}

  constexpr operator std::optional<double>() const { return given_ ? std::optional(value_) : std::nullopt; }

  ODEFUSE_HD constexpr bool has_value() const { return given_; }
  ODEFUSE_HD constexpr explicit operator bool() const { return given_; }
  ODEFUSE_HD constexpr double& operator*() { return value_; }
  ODEFUSE_HD constexpr const double& operator*() const { return value_; }
  constexpr double& value() { return given_ ? value_ : throw std::bad_optional_access(); }
  constexpr const double& value() const { return given_ ? value_ : throw std::bad_optional_access(); }
  ODEFUSE_HD constexpr double value_or(double otherwise) const { return given_ ? value_ : otherwise; }
  ODEFUSE_HD constexpr void reset() { given_ = false; }
  ODEFUSE_HD constexpr double& emplace(double value = 0) { return *(*this = value); }

  friend constexpr bool operator==(const OptionalStep& a, const OptionalStep& b) {
    return a.standard() == b.standard();
  }
  friend constexpr std::partial_ordering operator<=>(const OptionalStep& a, const OptionalStep& b) {
    return a.given_ && b.given_ ? a.value_ <=> b.value_ : a.given_ <=> b.given_;
  }
  // Without these, the standard's templates would take this class for a value.
  template <class X>
  friend constexpr bool operator==(const OptionalStep& a, const std::optional<X>& b) {
    return a.standard() == b;
  }
  template <class X>
  friend constexpr bool operator==(const std::optional<X>& a, const OptionalStep& b) {
    return a == b.standard();
  }
  template <class X>
  friend constexpr bool operator!=(const OptionalStep& a, const std::optional<X>& b) {
    return a.standard() != b;
  }
  template <class X>
  friend constexpr bool operator!=(const std::optional<X>& a, const OptionalStep& b) {
    return a != b.standard();
  }

 private:
  constexpr std::optional<double> standard() const { return operator std::optional<double>(); }

  double value_ = 0;
  bool given_ = false;
};

}  // namespace odefuse::detail
