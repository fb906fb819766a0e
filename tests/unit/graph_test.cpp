// Programs that are made from seeded random expressions, against the expressions themselves and dual numbers.
#include <random>

#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"

namespace graph_test {

using namespace of::detail;

constexpr int states = 7;
constexpr int function_count = Functions::code<trunc_tag>() + 1;
constexpr int other_count = 16;

/// Each step makes a number from three earlier ones. The last numbers are the outputs.
struct Expression {
  struct Step {
    int kind, a, b, c;
    double constant;
  };
  std::vector<Step> steps;
  std::vector<int> outputs;
  of::TableView<double, 2> table;

  /// Keeps every number moderate, and arguments inside their domains.
  template <class X>
  static X function(int code, const X& a, const X& b) {
    const X inside = 0.6 + 0.3 * a / (1 + a * a);
    X result = 0;
    Functions::visit(code, [&]<class Tag>(Tag /*function*/) {
      if constexpr (takes_two<Tag>) {
        result = compute<Tag>(X(2 + inside), X(b / (1 + b * b) + 0.9));
      } else {
        result = compute<Tag>(std::is_same_v<Tag, acosh_tag> ? X(1 + inside) : inside);
      }
    });
    return result;
  }

  template <class X>
  X other(const Step& step, const X& a, const X& b, const X& c) const {
    switch (step.kind - function_count) {
      case 0:
        return a + b - c;
      case 1:
        return a - (b - step.constant * c);
      case 2:
        return a * b / (1 + c * c);
      case 3:
        return step.constant * a * of::tanh(b);
      case 4:
        return -a / 3 + step.constant;
      case 5:
        return of::select(a > 0, of::sqrt(a), b);  // The side that is not chosen is NaN.
      case 6: {
        const auto differ = b != a;
        const auto not_both = !((c >= 0.1) & differ);
        return of::select((a < b) | not_both, c, X(step.constant));
      }
      case 7:
        return of::max(a, b) + of::min(c, step.constant);
      case 8:
        return of::pow(of::sin(a), 3) - X(b <= c) * a;
      case 9:
        return table(a)[0] * table(a)[1] + table(b)[1];
      case 10:
        return step.c % 8 == 0 && a < step.constant ? b / 2 : c;
      case 11:
        return of::log(of::max(a, 1e-3));
      case 12:
        return step.constant;
      case 13:
        return a;
      default:
        return step.constant * a + b / 2;
    }
  }

  template <class X>
  void operator()(const auto& t, const auto& y, const auto& p, of::Vec<X, states>& dy) const {
    std::vector<X> x = {t, p[0], p[1]};
    x.insert(x.end(), y.begin(), y.end());
    for (const Step& step : steps) {
      x.push_back(step.kind < function_count ? function(step.kind, x[step.a], x[step.b])
                                             : other(step, x[step.a], x[step.b], x[step.c]));
    }
    for (int i = 0; i < states; ++i) dy[i] = x[outputs[i]];
  }
};

Expression draw(std::mt19937& random, int length, const of::TableView<double, 2>& table) {
  const auto below = [&](int end) { return static_cast<int>(random() % end); };
  Expression f{{}, {}, table};
  const int inputs = 3 + states;
  for (int n = 0; n < length; ++n) {
    // The first steps see only p, or t and p.
    const auto operand = [&] { return n < length / 4 && below(4) > 0 ? below(3) : below(inputs + n); };
    f.steps.push_back({below(3) == 0 ? below(function_count) : function_count + below(other_count), operand(),
                       operand(), operand(), below(2001) / 1000.0 - 1});
  }
  for (int i = 0; i < states; ++i)
    f.outputs.push_back(inputs + length - 1 - below(i < 5 ? (length + 1) / 2 : length + inputs));
  return f;
}

template <class V>
class Runner {
 public:
  Runner(const Graph<double>& graph, const std::vector<ProgramOutput>& outputs)
      : lists_(ProgramCompiler<double>(graph, outputs).lists),
        program_(lists_.view(graph.tables.data(), in_place)),
        slots_(lists_.slot_count, V(0)) {
    program_.slots = slots_.data();
  }

  std::vector<V> operator()(const ValueOf<V>& t, const of::Vec<V, states>& y, const of::Vec<V, 2>& p,
                            int size) {
    std::vector<V> out(size, V(NAN));
    run_program<1>(program_, t, y, p, out.data(), size);
    return out;
  }

 private:
  ProgramLists<double> lists_;
  Program<double> program_;
  std::vector<V> slots_;
};

TEST(Graph, RandomExpressionsAgreeWithDualNumbers) {
  using V = Pack<double, 1>;
  using D = of::Dual<double, states + 1>;
  using Directed = of::Dual<double, 1>;
  constexpr int columns = states + 1;
  const of::Table<double, 2> table({-2, -0.5, 0, 0.3, 1, 1.5},
                                   {{1, 0}, {0.5, 1}, {-1, 0.4}, {0, 0}, {1, -1}, {0.2, 1}},
                                   of::Interpolation::cubic);
  std::mt19937 random(7);
  std::uniform_real_distribution<double> uniform(-1.5, 1.5);
  int merged = 0;
  for (int round = 0; round < 300; ++round) {
    SCOPED_TRACE(round);
    const Expression f = draw(random, round % 30 == 0 ? 700 : 1 + round % 90, table.view(of::Cpu{}));
    Recording<double> recording(Int<states>{}, Int<2>{}, f);
    if (recording.outputs.empty() && recording.why_not != WhyDense::size) continue;
    ASSERT_EQ(recording.outputs.size(), states);
    ++merged;
    Graph<double>& graph = recording.graph;
    std::vector<ProgramOutput> outputs(states);
    for (int i = 0; i < states; ++i) outputs[i] = {recording.outputs[i], states * columns + i};
    for (const bool by_time : {false, true}) {
      const VertexElimination<double> found(
          graph, recording.outputs, by_time ? graph.time : graph.first_state, by_time ? 1 : states, 1);
      for (const GraphEntry& entry : found.entries)
        outputs.push_back({entry.node, entry.row * columns + (by_time ? states : entry.column)});
    }
    ASSERT_TRUE((recording.describes<states, 2>(f)));

    Runner<V> run(graph, outputs);
    Runner<Directed> run_on_duals(graph, outputs);
    V t = 0;
    of::Vec<V, states> y{};
    of::Vec<V, 2> p{};
    // What was kept from the call before must serve only while t and p are the same.
    for (const int changed : {7, 1, 2, 1, 4, 0}) {
      for (int lane = 0; lane < V::lanes; ++lane) {
        for (V& x : y) x.set(lane, (changed & 1) != 0 ? uniform(random) : x.get(lane));
        if ((changed & 2) != 0 && (changed == 7 || lane == 1)) t.set(lane, uniform(random));
        for (V& x : p)
          x.set(lane, changed == 7 || (changed == 4 && lane == 1) ? uniform(random) : x.get(lane));
      }
      const std::vector<V> out = run(t, y, p, states * columns + states);
      {
        // The user's derivatives, of f and of its own. Only those of p change from one call to the next.
        using Both = Tangent<Directed, 1>;
        const of::Vec<Directed, 2> q = {Directed(p[0].get(0), {1.0 * changed}),
                                        Directed(p[1].get(0), {-0.5})};
        of::Vec<Directed, states> x;
        of::Vec<Both, states> dy;
        for (int i = 0; i < states; ++i) x[i] = {y[i].get(0), {0.3 * i - 1}};
        f(Both::variable(t.get(0), 0), x, q, dy);
        const std::vector<Directed> got = run_on_duals(t.get(0), x, q, states * columns + states);
        for (int i = 0; i < states; ++i) {
          ASSERT_TRUE(near(got[states * columns + i].grad[0], dy[i].value.grad[0], 1e-12, 1e-12));
          ASSERT_TRUE(near(got[i * columns + states].grad[0], dy[i].grad[0].grad[0], 1e-11, 1e-11));
        }
      }
      for (int lane = 0; lane < 2; ++lane) {
        of::Vec<D, states> seeded;
        of::Vec<D, states> dy;
        for (int i = 0; i < states; ++i) seeded[i] = D::variable(y[i].get(lane), i);
        f(D::variable(t.get(lane), states), seeded, lane_of(p, lane), dy);
        for (int i = 0; i < states; ++i) {
          ASSERT_TRUE(near(out[states * columns + i].get(lane), dy[i].value, 1e-13, 1e-13));
          for (int k = 0; k < columns; ++k)
            ASSERT_TRUE(near(out[i * columns + k].get(lane), dy[i].grad[k], 1e-12, 1e-12)) << i << " " << k;
        }
      }
    }
  }
  EXPECT_GT(merged, 290);
}

TEST(Graph, ExtremeCoefficientsSurvive) {
  const auto f = [](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) {
    dy[0] = 1e6 * y[1] * (1 + (6e-300 * y[0] + 3e-300 * y[0]));
    dy[1] = 1e-200 * (y[2] * (1e-200 * y[0]));
    dy[2] = 1e-280 * y[0] * y[3] * y[3] * y[1];
    dy[3] = 1e280 * y[0] * y[4] * y[4] * y[1];
  };
  Recording<double> recording(Int<states>{}, Int<2>{}, f);
  const VertexElimination<double> found(recording.graph, recording.outputs, recording.graph.first_state, 1,
                                        1);
  std::vector<ProgramOutput> outputs;
  outputs.reserve(found.entries.size());
  for (const GraphEntry& entry : found.entries) outputs.push_back({entry.node, entry.row});
  const auto column = Runner<double>(recording.graph, outputs)(0, {1, 1, 1e250, 1e170, 1e-170, 1, 1}, {}, 4);
  EXPECT_TRUE(near(column[0], 9e-294, 1e-15, 0));
  EXPECT_TRUE(near(column[1], 1e-150, 1e-15, 0));
  EXPECT_TRUE(near(column[2], 1e60, 1e-15, 0));
  EXPECT_TRUE(near(column[3], 1e-60, 1e-15, 0));
}

TEST(Graph, LoopOnOneConditionIsGivenUp) {
  const auto f = [](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) {
    for (auto old = y[1]; of::abs(dy[0] - old) > 1e-12; dy[0] = y[0] / 2) old = dy[0];
  };
  EXPECT_EQ(Recording<double>(Int<states>{}, Int<0>{}, f).why_not, WhyDense::branches);
}

TEST(Graph, RecordingInsideARecordingLeavesItWhole) {
  const auto inner = [](auto t, const auto& y, const auto& /*p*/, auto& dy) { dy[0] = t < 1 ? y[0] : y[1]; };
  const auto outer = [&](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) {
    dy[0] = y[0] > 0 ? y[1] : y[2];
    const Recording<double> nested(Int<states>{}, Int<0>{}, inner);
  };
  Recording<double> recording(Int<states>{}, Int<0>{}, outer);
  EXPECT_EQ(
      VertexElimination<double>(recording.graph, recording.outputs, recording.graph.first_state, states, 1)
          .entries.size(),
      2);
}

TEST(Graph, BranchesOnOneConditionAndWhatFollowsThemAreRecordedOnce) {
  const auto live_nodes = [](auto f) {
    const Recording<double> recording(Int<states>{}, Int<0>{}, f);
    const std::vector<char> needed = recording.graph.ancestors(recording.outputs);
    return std::count(needed.begin(), needed.end(), 1);
  };
  const auto model = [](bool branches) {
    return [branches](auto t, const auto& y, const auto& /*p*/, auto& dy) {
      for (int n = 0; n < 100; ++n) {
        const auto hot = t > 10 * (n % 4);
        const auto rate = !branches ? of::select(hot, of::exp(n * t), t / (n + 2))
                          : hot     ? of::exp(n * t)
                                    : t / (n + 2);
        dy[n % states] += rate * y[n % 3] * of::sin(dy[(n + 1) % states]);
      }
    };
  };
  EXPECT_EQ(live_nodes(model(true)), live_nodes(model(false)));
}

TEST(Graph, AComparisonThatIsJoinedWithAPlainTruthValueIsNoBranch) {
  const auto doses = [](auto t, const auto& /*y*/, const auto& /*p*/, auto& dy) {
    for (int n = 0; n < 40; ++n) {
      const bool even = n % 2 == 0;
      dy[0] += of::select(even & (t > n), 1, 0) + of::select((t > n) | even, 100, 0);
    }
  };
  EXPECT_FALSE(Recording<double>(Int<states>{}, Int<0>{}, doses).outputs.empty());
  using Lanes = Pack<double, 1>;
  of::Vec<Lanes, 1> sum{};
  doses(Lanes(4.5), 0, 0, sum);
  EXPECT_EQ(lane_of(sum[0], 0), 3 + 100 * 22);
}

}  // namespace graph_test
