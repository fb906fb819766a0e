// The partial derivatives of one node by its operands, as further nodes.
#pragma once

#include "odefuse/graph/recorded.hpp"

namespace odefuse::detail {

/// A partial derivative: (coefficient a) b where `gate` is 1, and zero elsewhere, even if a or b is NaN
/// there. So the side of a `select` that is not chosen leaves no trace.
template <class T>
struct Partial {
  using X = Recorded<T>;
  static constexpr int one = Graph<T>::one;

  T coefficient = 1;
  int a = one;
  int b = one;
  int gate = one;

  static Partial of(X x) { return x.node() == X::constant ? Partial{x.value()} : Partial{1, node_of(x)}; }
  static X number(int id) { return number_of(Recorder<T>::current()->graph(), id); }

  X ungated() const { return coefficient * number(a) * number(b); }
  X value() const { return record_select(number(gate), ungated(), X(0)); }

  ODEFUSE_DETAIL_HOST_NOINLINE friend Partial operator*(const Partial& x, const Partial& y) {
    const auto both = [](int u, int v) {
      return u == one ? v : v == one ? u : node_of(number(u) * number(v));
    };
    const int gates = x.gate == y.gate ? x.gate : both(x.gate, y.gate);
    const T product = x.coefficient * y.coefficient;
    // Where the whole is in range, the coefficients alone may not be, or else the other factors.
    const T least = sqrt(tiny<T>);
    if ((abs(product) < least || abs(product) > 1 / least) && x.coefficient != 0 && y.coefficient != 0)
      return {1, node_of(x.ungated()), node_of(y.ungated()), gates};
    if (x.a == one && x.b == one) return {product, y.a, y.b, gates};
    if (y.a == one && y.b == one) return {product, x.a, x.b, gates};
    return {product, both(x.a, x.b), both(y.a, y.b), gates};
  }

  ODEFUSE_DETAIL_HOST_NOINLINE friend Partial operator+(const Partial& x, const Partial& y) {
    if (x.a == y.a && x.b == y.b && x.gate == y.gate)
      return {x.coefficient + y.coefficient, x.a, x.b, x.gate};
    const auto negates = [&](const Partial& u, const Partial& v) {
      return Recorder<T>::current()->graph().nodes[u.gate] == Node{Operation::subtract, one, v.gate};
    };
    if (negates(x, y) || negates(y, x)) return of(record_select(number(x.gate), x.ungated(), y.ungated()));
    Partial sum = of(x.gate == y.gate ? x.ungated() + y.ungated() : x.value() + y.value());
    if (x.gate != one && y.gate != one)
      sum.gate = x.gate == y.gate ? x.gate : node_of(1 - (1 - number(x.gate)) * (1 - number(y.gate)));
    return sum;
  }
};

/// Calls `edge(operand, partial)` for the operands of node `id` that are `varying`.
template <class T, class Varying, class Edge>
void each_partial(const Graph<T>& graph, int id, Varying varying, Edge edge) {
  using X = Recorded<T>;
  using D = Partial<T>;
  const Node node = graph.nodes[id];
  const auto pair = [&](auto of_a, auto of_b) {
    if (varying(node.a)) edge(node.a, of_a());
    if (varying(node.b)) edge(node.b, of_b());
  };
  const auto number = [&](int other) { return number_of(graph, other); };
  switch (node.operation) {
    case Operation::add:
    case Operation::subtract:
      return pair([] { return D{}; }, [&] { return D{T(node.operation == Operation::add ? 1 : -1)}; });
    case Operation::multiply:
      return pair([&] { return D::of(number(node.b)); }, [&] { return D::of(number(node.a)); });
    case Operation::divide:
      return pair([&] { return D::of(1 / number(node.b)); },
                  [&] { return D{-1, id, node_of(1 / number(node.b))}; });
    case Operation::select:
      if (varying(node.b)) edge(node.b, D{.gate = node.a});
      if (varying(node.c)) edge(node.c, D{.gate = node_of(1 - number(node.a))});
      return;
    case Operation::column:
      if (const Node lookup = graph.nodes[node.a]; varying(lookup.a)) {
        TableRead slopes = graph.tables[lookup.c];
        ++slopes.order;
        if (slopes.kind == LookupKind::polynomial)
          edge(lookup.a, D::of(record_column(slopes, number(lookup.b), number(lookup.a), node.b)));
      }
      return;
    case Operation::function:
      if (!varying(node.a) && !varying(node.b)) return;
      return Functions::visit(node.c, [&]<class Tag>(Tag function) {
        if constexpr (takes_two<Tag>) {
          const Vec<X, 2> both = slopes(function, number(node.a), number(node.b), number(id));
          pair([&] { return D::of(both[0]); }, [&] { return D::of(both[1]); });
        } else if (const X factor = slope(function, number(node.a), number(id)); !is_value(factor, T(0))) {
          edge(node.a, D::of(factor));
        }
      });
    default:
      return;
  }
}

}  // namespace odefuse::detail
