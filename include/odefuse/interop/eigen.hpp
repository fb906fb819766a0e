// Eigen's fixed-size vectors as states, Eigen expressions in a right-hand side, and results as Eigen maps.
#pragma once

#include <Eigen/Core>

#include "odefuse/results/result.hpp"
#include "odefuse/scalar/pack.hpp"
#include "odefuse/scalar/tracer.hpp"

namespace odefuse {
namespace detail {

template <class Other>
  requires(std::is_base_of_v<Eigen::EigenBase<Other>, Other> && Other::IsVectorAtCompileTime != 0)
inline constexpr int foreign_size<Other> =
    int{Other::SizeAtCompileTime} < 0 ? 0 : int{Other::SizeAtCompileTime};

template <class X>
struct EigenTraits : Eigen::NumTraits<double> {
  using Real = X;
  using NonInteger = X;
  using Nested = X;
  using Literal = X;
  enum : std::uint8_t { RequireInitialization = 1 };
};

template <class A, class B>
concept Mixes = Numeric<A> && Numeric<B> && (Custom<A> || Custom<B>) && !std::is_same_v<A, B>;

}  // namespace detail

/// A `Vec` as an Eigen column vector, without a copy. Write to `dy` through it.
template <class T, int N>
ODEFUSE_HD Eigen::Map<Eigen::Matrix<T, N, 1>> as_eigen(Vec<T, N>& vector) {
  return Eigen::Map<Eigen::Matrix<T, N, 1>>(vector.data());
}

/// A constant `Vec` as an Eigen column vector, without a copy.
template <class T, int N>
ODEFUSE_HD Eigen::Map<const Eigen::Matrix<T, N, 1>> as_eigen(const Vec<T, N>& vector) {
  return Eigen::Map<const Eigen::Matrix<T, N, 1>>(vector.data());
}

/// All slots of all trajectories, one in each column, without a copy.
template <class T, int N, int M>
auto as_eigen(const Result<T, N, M>& result) {
  using Matrix = Eigen::Matrix<T, M, Eigen::Dynamic>;
  const auto values = result.values();
  return Eigen::Map<const Matrix>(reinterpret_cast<const T*>(values.data()), M,
                                  static_cast<Eigen::Index>(values.size()));
}

/// The slots of trajectory `i`, one in each column, without a copy.
template <class T, int N, int M>
auto as_eigen(const Result<T, N, M>& result, std::size_t i) {
  const auto slots = static_cast<Eigen::Index>(result.slots());
  return decltype(as_eigen(result))(slots == 0 ? nullptr : result.y(i, 0).data(), M, slots);
}

}  // namespace odefuse

namespace Eigen {

template <odefuse::detail::Custom X>
struct NumTraits<X> : odefuse::detail::EigenTraits<X> {};

template <class A, class B, class Operation>
  requires odefuse::detail::Mixes<A, B>
struct ScalarBinaryOpTraits<A, B, Operation> {
  using ReturnType = odefuse::detail::Common<A, B>;
};

}  // namespace Eigen
