// Finds the derivatives that form outer products, and makes the lists of adjoint/outer_products.hpp.
#pragma once

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "odefuse/adjoint/outer_products.hpp"
#include "odefuse/graph/partials.hpp"

namespace odefuse::detail {

struct ProductTuning {
  /// Holding back a factor costs about as much as this saves on so many of its products.
  static constexpr int least_uses = 4;
  /// Rows are cut into tiles of this many other factors, which stay in the first cache.
  static constexpr int tile = 32;
};

/// What an `OuterProducts` points to.
struct ProductLists {
  std::vector<ProductRow> rows;
  std::vector<ProductTerm> terms;
  std::vector<int> factors;  ///< their nodes
  int first_output = 0;

  template <class Place>
  OuterProducts view(Place place) const {
    if (rows.empty()) return {};
    return {place(rows), place(terms), static_cast<int>(rows.size()), static_cast<int>(factors.size()),
            first_output};
  }
};

/// In a `Partial` that comes from a product, `a` is the other operand, and the rest its cotangent.
template <class T>
class ProductFinder {
 public:
  /// Every derivative is shown before any is asked about.
  void show(const Partial<T>& derivative) {
    if (!is_product(derivative)) return;
    ++cotangent_uses_[cotangent_key(derivative)];
    ++operand_uses_[derivative.a];
  }

  bool suits(const Partial<T>& derivative) const {
    const auto often = [](const auto& uses, const auto& key) {
      const auto found = uses.find(key);
      return found != uses.end() && found->second >= ProductTuning::least_uses;
    };
    return is_product(derivative) && often(cotangent_uses_, cotangent_key(derivative)) &&
           often(operand_uses_, derivative.a);
  }

  void take(const Partial<T>& derivative, bool to_entries, int total) {
    const Partial<T> cotangent{derivative.coefficient, derivative.b, one, derivative.gate};
    const int operand = factor_of(derivative.a);
    taken_.push_back({operand / ProductTuning::tile, factor_of(node_of(cotangent.value())),
                      derivative.gate != one, to_entries, operand, total});
  }

  ProductLists finish() {
    std::ranges::sort(taken_);
    for (const auto& [tile, factor, gated, to_entries, operand, total] : taken_) {
      const ProductRow* last = lists_.rows.empty() ? nullptr : &lists_.rows.back();
      if (last == nullptr || last->factor != factor || last->gated != gated || last->to_entries != to_entries)
        lists_.rows.push_back({factor, 0, gated, to_entries});
      ++lists_.rows.back().count;
      lists_.terms.push_back({static_cast<std::uint32_t>(operand), static_cast<std::uint32_t>(total)});
    }
    return std::move(lists_);
  }

 private:
  static constexpr int one = Graph<T>::one;

  static bool is_product(const Partial<T>& x) { return x.a != one && x.b != one && isfinite(x.coefficient); }
  static std::tuple<int, int, T> cotangent_key(const Partial<T>& x) { return {x.b, x.gate, x.coefficient}; }

  int factor_of(int node) {
    const auto [known, is_new] = factors_.try_emplace(node, static_cast<int>(factors_.size()));
    if (is_new) lists_.factors.push_back(node);
    return known->second;
  }

  std::map<std::tuple<int, int, T>, int> cotangent_uses_;
  std::map<int, int> operand_uses_;
  std::map<int, int> factors_;
  std::vector<std::tuple<int, int, bool, bool, int, int>> taken_;  ///< as `finish` names them
  ProductLists lists_;
};

}  // namespace odefuse::detail
