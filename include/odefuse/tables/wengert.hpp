// A number that notes its operations in a Wengert list, so that the fit of a spline can be differentiated in
// reverse by running the code that fitted it.
#pragma once

#include <compare>
#include <cstddef>
#include <vector>

#include "odefuse/core/config.hpp"

namespace odefuse::detail {

class WengertList {
 public:
  class Number {
   public:
    ODEFUSE_HD Number(double constant = 0) : value_(constant) {}

    friend Number operator+(const Number& a, const Number& b) { return of(a.value_ + b.value_, a, 1, b, 1); }
    friend Number operator-(const Number& a, const Number& b) { return of(a.value_ - b.value_, a, 1, b, -1); }
    friend Number operator*(const Number& a, const Number& b) {
      return of(a.value_ * b.value_, a, b.value_, b, a.value_);
    }
    friend Number operator/(const Number& a, const Number& b) {
      const double ratio = a.value_ / b.value_;
      return of(ratio, a, 1 / b.value_, b, -ratio / b.value_);
    }
    Number& operator+=(const Number& b) { return *this = *this + b; }
    Number& operator-=(const Number& b) { return *this = *this - b; }
    friend auto operator<=>(const Number& a, const Number& b) { return a.value_ <=> b.value_; }

   private:
    friend class WengertList;

    static Number of(double value, const Number& a, double by_a, const Number& b, double by_b) {
      WengertList* list = a.list_ != nullptr ? a.list_ : b.list_;
      return list == nullptr ? Number(value) : list->append(value, {a.node_, b.node_, by_a, by_b});
    }

    double value_;
    WengertList* list_ = nullptr;
    std::size_t node_ = 0;  ///< 0 for a constant
  };

  Number variable(double value) { return append(value, {}); }

  /// Adds `cotangent` to the derivative by `x`.
  void seed(const Number& x, double cotangent) { nodes_[x.node_].derivative += cotangent; }

  void sweep() {
    for (std::size_t n = nodes_.size() - 1; n > 0; --n) {
      const Entry node = nodes_[n];
      nodes_[node.a].derivative += node.by_a * node.derivative;
      nodes_[node.b].derivative += node.by_b * node.derivative;
    }
  }

  double derivative(const Number& x) const { return nodes_[x.node_].derivative; }

 private:
  struct Entry {
    std::size_t a, b;
    double by_a, by_b;
    double derivative = 0;
  };

  Number append(double value, const Entry& node) {
    Number x(value);
    x.list_ = this;
    x.node_ = nodes_.size();
    nodes_.push_back(node);
    return x;
  }

  std::vector<Entry> nodes_ = std::vector<Entry>(1);
};

}  // namespace odefuse::detail
