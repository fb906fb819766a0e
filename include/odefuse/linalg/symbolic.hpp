// The analysis of a sparsity pattern, done once for an ensemble, at compile time or at run time: colours for
// the Jacobian's columns, a pivot order with little fill, and the flat lists of operations that follow.
#pragma once

#include "odefuse/scalar/tracer.hpp"

namespace odefuse::detail {

/// Row `i` holds the states that `dy[i]` depends on.
template <int N>
struct Pattern {
  IndexSet<N> row[N];
};

/// One element of a list. `entry` is a position in the array that holds the matrix and then its factors.
struct LuInstruction {
  int entry;
  int first;
  int second;
  int kind;
};

struct LuPhase {
  enum : std::uint8_t {
    colours,   ///< column `first` has colour `kind`
    entries,   ///< the Jacobian's row `first`, column `second`, of colour `kind`
    diagonal,  ///< row `first`; `kind` is 1 if the row is in `upper` too
    factor,    ///< an `Elimination` of `kind`, with the operands in entries `first` and `second`
    lower,     ///< x[first] -= a[entry] x[second], in the order of forward substitution
    upper,     ///< the same, for back substitution; `kind` is 1 for the first of a row
    count,
  };
};

struct Elimination {
  enum : std::uint8_t { invert, scale, update };
};

/// The sizes of an analysed pattern. List `l` is elements `start[l]` to `start[l + 1]`.
struct SparseShape {
  int colours = 0;
  int entry_count = 0;
  int start[LuPhase::count + 1] = {};
};

template <int N>
class Symbolic {
 public:
  constexpr explicit Symbolic(const Pattern<N>& pattern) : jacobian_(pattern), filled_(pattern) {
    colour_columns();
    choose_pivots();
    for (int r = 0; r < N; ++r) {
      row_start_[r] = shape_.entry_count;
      shape_.entry_count += filled_.row[r].count();
    }
    if (!beats_dense()) return;
    for (int list = 0; list < LuPhase::count; ++list) {
      int& end = shape_.start[list + 1];
      end = shape_.start[list];
      emit(list, [&](const LuInstruction& /*op*/) { ++end; });
    }
  }

  /// An indexed operation costs about two dense ones. Long lists would also outgrow the caches.
  constexpr bool beats_dense() const {
    constexpr int most_fill_percent = 70;
    constexpr long long most_updates = 4'000'000;
    const long long dense_updates = 1LL * N * N * N / 3;
    return 100 * shape_.entry_count <= most_fill_percent * N * N && 2 * updates_ <= dense_updates &&
           updates_ <= most_updates;
  }

  constexpr const SparseShape& shape() const { return shape_; }

  /// Writes all lists, end to end.
  constexpr void write(LuInstruction* ops) const {
    for (int list = 0; list < LuPhase::count; ++list)
      emit(list, [&](const LuInstruction& op) { *ops++ = op; });
  }

 private:
  /// Greedy, the fullest columns first. Columns that share no row can share a tangent.
  constexpr void colour_columns() {
    for (int r = 0; r < N; ++r) jacobian_.row[r].for_each([&](int c) { below_.row[c].add(r); });
    int rows[N] = {};
    for (int c = 0; c < N; ++c) {
      rows[c] = below_.row[c].count();
      colour_[c] = -1;
    }
    for (int done = 0; done < N; ++done) {
      int column = 0;
      for (int c = 1; c < N; ++c) column = rows[c] > rows[column] ? c : column;
      IndexSet<N> neighbours;
      IndexSet<N + 1> taken;
      below_.row[column].for_each([&](int r) { neighbours.add(jacobian_.row[r]); });
      neighbours.for_each([&](int c) {
        if (colour_[c] >= 0) taken.add(colour_[c]);
      });
      int colour = 0;
      while (taken.has(colour)) ++colour;
      colour_[column] = colour;
      rows[column] = -1;
      if (colour == shape_.colours) ++shape_.colours;
    }
  }

  /// Markowitz's rule on the diagonal: next, the pivot that updates the fewest entries.
  constexpr void choose_pivots() {
    IndexSet<N> remaining;
    right_ = jacobian_;
    for (int k = 0; k < N; ++k) {
      remaining.add(k);
      filled_.row[k].add(k);
      right_.row[k].remove(k);
      below_.row[k].remove(k);
    }
    for (int& pivot : order_) {
      int cheapest = N * N;
      remaining.for_each([&](int k) {
        const int cost = right_.row[k].count() * below_.row[k].count();
        if (cost < cheapest) {
          cheapest = cost;
          pivot = k;
        }
      });
      updates_ += cheapest;
      remaining.remove(pivot);
      const auto inherit = [&](Pattern<N>& side, int index) {
        side.row[index].add(side.row[pivot]);
        side.row[index].remove(index);
        side.row[index].remove(pivot);
      };
      below_.row[pivot].for_each([&](int r) {
        filled_.row[r].add(right_.row[pivot]);
        inherit(right_, r);
      });
      right_.row[pivot].for_each([&](int c) { inherit(below_, c); });
    }
  }

  constexpr int entry(int row, int column) const {
    return row_start_[row] + filled_.row[row].count_below(column);
  }

  template <class Out>
  constexpr void emit(int list, Out out) const {
    for (int i = 0; i < N; ++i) {
      const int k = order_[list == LuPhase::upper ? N - 1 - i : i];
      switch (list) {
        case LuPhase::colours:
          out({0, i, 0, colour_[i]});
          break;
        case LuPhase::entries:
          jacobian_.row[i].for_each([&](int c) { out({entry(i, c), i, c, colour_[c]}); });
          break;
        case LuPhase::diagonal:
          out({entry(i, i), i, i, right_.row[i].count() > 0 ? 1 : 0});
          break;
        case LuPhase::factor:
          emit_elimination(k, out);
          break;
        case LuPhase::lower:
          below_.row[k].for_each([&](int r) { out({entry(r, k), r, k, 0}); });
          break;
        default:
          // In the order in which the operands become known, which keeps the critical path short.
          for (int later = N - 1, terms = 0; later > N - 1 - i; --later) {
            if (const int c = order_[later]; right_.row[k].has(c))
              out({entry(k, c), k, c, terms++ == 0 ? 1 : 0});
          }
      }
    }
  }

  /// The factors are L D U with unit triangles, and D is stored inverted.
  template <class Out>
  constexpr void emit_elimination(int k, Out& out) const {
    const int pivot = entry(k, k);
    out({pivot, pivot, pivot, Elimination::invert});
    right_.row[k].for_each([&](int c) { out({entry(k, c), pivot, pivot, Elimination::scale}); });
    below_.row[k].for_each([&](int r) {
      right_.row[k].for_each(
          [&](int c) { out({entry(r, c), entry(r, k), entry(k, c), Elimination::update}); });
      out({entry(r, k), pivot, pivot, Elimination::scale});
    });
  }

  Pattern<N> jacobian_;
  Pattern<N> filled_;
  Pattern<N> right_;  ///< for each pivot, the later columns in its row
  Pattern<N> below_;  ///< for each pivot, the later rows in its column
  int order_[N] = {};
  int colour_[N] = {};
  int row_start_[N] = {};
  long long updates_ = 0;
  SparseShape shape_;
};

}  // namespace odefuse::detail
