// Butcher's order conditions, for the compiler to check. They are those of a Rosenbrock method (Hairer and
// Wanner, Solving ODEs II, IV.7), which with Gamma = 0 are those of a Runge-Kutta method.
#pragma once

#include "odefuse/steppers/assumptions.hpp"

namespace odefuse::detail {

inline constexpr int highest_checked_order = 8;

template <int Stages>
class OrderConditions {
  using Matrix = double[Stages][Stages];
  using Vector = double[Stages];
  static constexpr int rooted_trees = 200;  ///< of up to `highest_checked_order` vertices

 public:
  /// Makes the trees of up to `order` vertices, each by grafting one tree onto the root of another.
  constexpr OrderConditions(const Matrix& alpha, const Matrix& gamma, int order)
      : highest_(min(order, highest_checked_order)) {
    for (int i = 0; i < Stages; ++i) trees_[0].product[i] = trees_[0].weight[i] = 1;
    for (int vertices = 2; vertices <= highest_; ++vertices) {
      for (int stock = 0, smaller = count_; stock < smaller; ++stock) {
        for (int graft = trees_[stock].last_child; graft < smaller; ++graft) {
          if (trees_[stock].vertices + trees_[graft].vertices == vertices) add(stock, graft, alpha, gamma);
        }
      }
    }
  }

  /// The order, as far as it was checked, with which the weights `b` give the solution at `theta`.
  constexpr int order_of(const Vector& b, double theta = 1) const {
    for (int n = 0; n < count_; ++n) {
      double sum = 0;
      double scale = 0;
      for (int i = 0; i < Stages; ++i) {
        sum += b[i] * trees_[n].weight[i];
        scale += magnitude(b[i] * trees_[n].weight[i]);
      }
      double exact = 1 / trees_[n].density;
      for (int k = 0; k < trees_[n].vertices; ++k) exact *= theta;
      if (!agree(sum, exact, trees_[n].vertices * scale)) return trees_[n].vertices - 1;
    }
    return highest_;
  }

  constexpr bool has_order(const Vector& b, int order) const { return order_of(b) >= min(order, highest_); }

 private:
  struct Tree {
    int vertices = 1;
    int last_child = 0;  ///< children are added in the order of this list, so that no tree comes twice
    double density = 1;
    Vector product = {};  ///< over the children, of alpha times their weights
    Vector weight = {};   ///< the same, but with alpha + Gamma for an only child
  };

  constexpr void add(int stock, int graft, const Matrix& alpha, const Matrix& gamma) {
    const Tree& root = trees_[stock];
    const Tree& child = trees_[graft];
    Tree& tree = trees_[count_++];
    tree.vertices = root.vertices + child.vertices;
    tree.last_child = graft;
    tree.density = root.density / root.vertices * child.density * tree.vertices;
    for (int i = 0; i < Stages; ++i) {
      double by_alpha = 0;
      double by_gamma = 0;
      for (int j = 0; j <= i; ++j) {
        by_alpha += alpha[i][j] * child.weight[j];
        by_gamma += gamma[i][j] * child.weight[j];
      }
      tree.product[i] = root.product[i] * by_alpha;
      tree.weight[i] = tree.product[i] + (stock == 0 ? by_gamma : 0);
    }
  }

  int highest_;
  int count_ = 1;
  Tree trees_[rooted_trees];
};

}  // namespace odefuse::detail
