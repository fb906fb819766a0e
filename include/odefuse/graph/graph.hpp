// The expression graph of a right-hand side. Equal subexpressions are one node, and a node's operands come
// before it. Only rules that are exact, but for the sign of a zero, are applied, so a value rounds as it does
// in the user's code.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "odefuse/system/program.hpp"

namespace odefuse::detail {

/// `a`, `b` and `c` are its operands, as far as it has any. Beyond those, a function has its code in `c`, a
/// lookup its table in `c`, a column its number in `b`, an input its slot in `a`, and a constant its bits.
/// The operands of a lookup are x and the member of a bank.
struct Node {
  Operation operation;
  int a = 0;
  int b = 0;
  int c = 0;

  bool operator==(const Node&) const = default;

  int operand_count() const {
    switch (operation) {
      case Operation::constant:
      case Operation::input:
        return 0;
      case Operation::column:
        return 1;
      case Operation::select:
        return 3;
      default:
        return 2;
    }
  }

  int operand(int k) const { return k == 0 ? a : k == 1 ? b : c; }

  /// With `names[id]` for each operand `id`.
  Node renamed(const std::vector<int>& names) const {
    const auto name = [&](int k) { return k < operand_count() ? names[operand(k)] : operand(k); };
    return {operation, name(0), name(1), name(2)};
  }
};

/// Numbers the different nodes that it is given.
class NodeSet {
 public:
  static constexpr int absent = -1;

  int size() const { return static_cast<int>(nodes_.size()); }
  const Node& operator[](int id) const { return nodes_[id]; }
  std::size_t bytes() const { return nodes_.capacity() * sizeof(Node) + table_.capacity() * sizeof(int); }

  bool operator==(const NodeSet& other) const { return nodes_ == other.nodes_; }

  int find(const Node& node) const { return table_[position(node)]; }

  ODEFUSE_DETAIL_HOST_NOINLINE int insert(const Node& node) {
    int& id = table_[position(node)];
    if (id != absent) return id;
    nodes_.push_back(node);
    id = size() - 1;
    if (2 * nodes_.size() > table_.size()) {
      table_ = std::vector<int>(4 * table_.size(), absent);
      for (int other = 0; other < size(); ++other) table_[position(nodes_[other])] = other;
    }
    return size() - 1;
  }

 private:
  /// Open addressing, from Fibonacci hashing.
  std::size_t position(const Node& node) const {
    auto hash = static_cast<std::uint64_t>(node.operation);
    for (const int word : {node.a, node.b, node.c})
      hash = (std::rotl(hash, 27) ^ static_cast<std::uint32_t>(word)) * 0x9e37'79b9'7f4a'7c15;
    std::size_t at = hash >> (std::countl_zero(std::uint64_t{table_.size()}) + 1);
    while (table_[at] != absent && !(nodes_[table_[at]] == node)) at = (at + 1) & (table_.size() - 1);
    return at;
  }

  std::vector<Node> nodes_;
  std::vector<int> table_ = std::vector<int>(512, absent);
};

/// Its first nodes are the slots of a program: 1, t, p and y.
template <class T>
struct Graph {
  static constexpr int one = Program<T>::slot_of_one;
  static constexpr int time = Program<T>::slot_of_t;

  NodeSet nodes;
  std::vector<TableRead> tables;
  int first_state;
  int zero;  ///< which follows the states

  Graph(int states, int parameters)
      : first_state(Program<T>::slot_of_p + parameters), zero(first_state + states) {
    nodes.insert(constant(1));
    for (int slot = 1; slot < zero; ++slot) nodes.insert({Operation::input, slot});
    nodes.insert(constant(0));
  }

  ODEFUSE_HD static Node constant(T value) {
    const auto bits = reinterpret<std::uint64_t>(static_cast<double>(value));
    return {Operation::constant, static_cast<int>(bits), static_cast<int>(bits >> 32)};
  }

  bool is_constant(int id) const { return nodes[id].operation == Operation::constant; }

  T value(int id) const { return value(nodes[id]); }

  static T value(const Node& node) {
    const auto word = [](int half) { return std::uint64_t{static_cast<std::uint32_t>(half)}; };
    return static_cast<T>(std::bit_cast<double>(word(node.a) | word(node.b) << 32));
  }

  int table_number(const TableRead& table) const {
    return static_cast<int>(std::find(tables.begin(), tables.end(), table) - tables.begin());
  }

  /// Marks the nodes that `roots` depend on.
  std::vector<char> ancestors(const std::vector<int>& roots) const {
    std::vector<char> needed(nodes.size());
    for (const int root : roots) needed[root] = 1;
    for (int id = nodes.size() - 1; id >= 0; --id) {
      for (int k = 0; needed[id] != 0 && k < nodes[id].operand_count(); ++k) needed[nodes[id].operand(k)] = 1;
    }
    return needed;
  }
};

}  // namespace odefuse::detail
