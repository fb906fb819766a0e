// A number whose operations are entered in a graph. One call of the right-hand side with these records it.
#pragma once

#include <utility>

#include "odefuse/graph/recorder.hpp"

namespace odefuse::detail {

namespace write_auto_not_double_and_of_exp_of_max_not_std {
template <class T>
struct Recorded;
}  // namespace write_auto_not_double_and_of_exp_of_max_not_std
using scalars::Recorded;

template <class T>
struct NumberTraits<Recorded<T>> : NumberTraits<T> {
  using Value = Recorded<T>;
  using Single = Recorded<T>;
};

template <class T>
ODEFUSE_DETAIL_INLINE bool is_value(Recorded<T> x, T value) {
  return x.node() == Recorded<T>::constant && x.value() == value;
}

/// A GPU records on a tape, and so does the host where it stands in for one.
ODEFUSE_DETAIL_INLINE bool taping() { return compiling_for_gpu || Tape::current() != nullptr; }

/// `item` is a `Node` or a `TableRead`.
template <class T, class Item>
ODEFUSE_HD int enter(const Item& item) {
#if !defined(__CUDA_ARCH__)
  if (!taping()) return Recorder<T>::current()->enter(item);
#endif
  return Tape::current()->enter(item);
}

ODEFUSE_DETAIL_INLINE void give_up_recording(WhyDense why) {
#if !defined(__CUDA_ARCH__)
  if (!taping()) PathWalker::current().give_up(why);
#endif
  Tape::current()->give_up(why);
}

template <class T>
ODEFUSE_HD int node_of(Recorded<T> x) {
#if !defined(__CUDA_ARCH__)
  if (x.node() == Recorded<T>::foreign) return Recorder<T>::current()->miss();
#endif
  return x.node() >= 0 ? x.node() : enter<T>(Graph<T>::constant(x.value()));
}

template <class T>
Recorded<T> number_of(const Graph<T>& graph, int id) {
  return graph.is_constant(id) ? Recorded<T>(graph.value(id)) : Recorded<T>::at(id);
}

/// Enters the node that `make` gives.
ODEFUSE_DETAIL_MAY_CALL_HOST template <class T, class Make>
ODEFUSE_HD Recorded<T> record_node(Make make) {
#if !defined(__CUDA_ARCH__)
  if (!taping() && Recorder<T>::current() == nullptr) return Recorded<T>::at(Recorded<T>::foreign);
#endif
  return Recorded<T>::at(enter<T>(make()));
}

template <Operation Op, class T>
ODEFUSE_HD Recorded<T> record(Recorded<T> a, Recorded<T> b) {
  using enum Operation;
  constexpr int known = Recorded<T>::constant;
  if (a.node() == known && b.node() == known) {
    const T x = a.value();
    const T y = b.value();
    return Op == add        ? x + y
           : Op == subtract ? x - y
           : Op == multiply ? x * y
           : Op == divide   ? x / y
                            : T(Op == less         ? x < y
                                : Op == less_equal ? x <= y
                                                   : x == y);
  }
  // A tape's operations must not depend on the values of its constants.
  if (!taping()) {
    constexpr T neutral = Op == add || Op == subtract ? 0 : 1;
    if ((Op == add || Op == multiply) && is_value(a, neutral)) return b;
    if ((Op == add || Op == subtract || Op == multiply || Op == divide) && is_value(b, neutral)) return a;
  }
  if (Op == multiply && b.node() == known)
    return record_node<T>([&] { return Node{Op, node_of(b), node_of(a)}; });
  return record_node<T>([&] { return Node{Op, node_of(a), node_of(b)}; });
}

template <class T>
ODEFUSE_HD Recorded<T> record_select(Recorded<T> condition, Recorded<T> a, Recorded<T> b) {
  if (condition.node() == Recorded<T>::constant) return condition.value() != 0 ? a : b;
  return record_node<T>([&] { return Node{Operation::select, node_of(condition), node_of(a), node_of(b)}; });
}

/// A function of one argument has it twice.
template <class Tag, class T>
ODEFUSE_HD Recorded<T> record_function(Recorded<T> a, Recorded<T> b) {
  if (a.node() != Recorded<T>::constant || b.node() != Recorded<T>::constant)
    return record_node<T>(
        [&] { return Node{Operation::function, node_of(a), node_of(b), Functions::code<Tag>()}; });
  if constexpr (takes_two<Tag>) {
    return Tag::scalar(a.value(), b.value());
  } else {
    return Tag::scalar(a.value());
  }
}

template <class T>
ODEFUSE_HD Recorded<T> record_column(const TableRead& table, Recorded<T> member, Recorded<T> x, int column) {
  return record_node<T>([&] {
    return Node{Operation::column,
                enter<T>(Node{Operation::lookup, node_of(x), node_of(member), enter<T>(table)}), column};
  });
}

namespace masks {

template <class T>
struct RecordedMask {
  using Compared = Recorded<T>;
  Recorded<T> truth;                    ///< 1 or 0
  double bound = not_a_number<double>;  ///< the constant in the comparison, if it has one

  ODEFUSE_DETAIL_NOINLINE operator bool() const noexcept {
    if (truth.node() == Recorded<T>::constant) return truth.value() != 0;
    if (taping()) return Tape::current()->decide(detail::node_of(truth));
#if !defined(__CUDA_ARCH__)
    if (Recorder<T>* recorder = Recorder<T>::current(); recorder != nullptr)
      return recorder->decide(detail::node_of(truth), __builtin_return_address(0), bound);
#endif
    return true;
  }
  ODEFUSE_HD friend RecordedMask operator&(RecordedMask a, RecordedMask b) { return {a.truth * b.truth}; }
  ODEFUSE_HD friend RecordedMask operator|(RecordedMask a, RecordedMask b) { return !((!a) & (!b)); }
  ODEFUSE_HD friend RecordedMask operator!(RecordedMask a) { return {1 - a.truth, a.bound}; }
};

}  // namespace masks

/// A constant holds its value, so that a static one in the user's function outlasts a graph. A node is the
/// payload of a NaN, as GCC is slow to compile a long function for numbers of more than one word.
template <class T>
struct scalars::Recorded {
  using IsNumber = void;
  using Mask = masks::RecordedMask<T>;
  static constexpr int constant = -1;
  static constexpr int foreign = -2;  ///< made by a thread that the user's function started

  Recorded() = default;
  template <Arithmetic U>
  ODEFUSE_HD Recorded(U x) : word_(static_cast<double>(static_cast<T>(x))) {}
  ODEFUSE_HD Recorded(Mask comparison) : Recorded(comparison.truth) {}

  ODEFUSE_HD static Recorded at(int id) {
    return of_word(reinterpret<double>(node_mark << 32 | static_cast<std::uint32_t>(id)));
  }

  ODEFUSE_HD int node() const {
    const auto bits = reinterpret<std::uint64_t>(word_);
    return bits >> 32 == node_mark ? static_cast<int>(bits) : constant;
  }
  ODEFUSE_HD T value() const { return static_cast<T>(word_); }

  /// An index could pick any entry, and the function must not run on with one that is made up.
  template <class Integer>
    requires std::is_integral_v<Integer>
  ODEFUSE_HD explicit operator Integer() const {
    if (node() != constant) give_up_recording(WhyDense::integer);
    return static_cast<Integer>(value());
  }

  /// For a `Vec` of these.
  ODEFUSE_HD static void index_outside() { give_up_recording(WhyDense::index); }

  template <class Function>
  ODEFUSE_HD static Recorded apply(Function /*function*/, Recorded x) {
    return outlined<&detail::record_function<Function, T>>(x, x);
  }
  template <class Function>
  ODEFUSE_HD static Recorded apply(Function /*function*/, Recorded a, Recorded b) {
    return outlined<&detail::record_function<Function, T>>(a, b);
  }
  ODEFUSE_HD static Recorded choose(Mask m, Recorded a, Recorded b) {
    return outlined<&detail::record_select<T>>(m.truth, a, b);
  }

  template <int Columns>
  ODEFUSE_DETAIL_NOINLINE static void look_up(const TableRead& table, Recorded member, Recorded x,
                                              Vec<Recorded, Columns>& row) noexcept {
    for (int c = 0; c < Columns; ++c) row[c] = detail::record_column(table, member, x, c);
  }

  ODEFUSE_HD Recorded operator+() const { return *this; }
  ODEFUSE_HD Recorded operator-() const { return -1 * *this; }

#define ODEFUSE_DETAIL_ARITHMETIC(op, name)                        \
  ODEFUSE_HD friend Recorded operator op(Recorded a, Recorded b) { \
    return outlined<&detail::record<Operation::name, T>>(a, b);    \
  }                                                                \
  ODEFUSE_HD Recorded& operator op##=(Recorded b) { return *this = *this op b; }
  ODEFUSE_DETAIL_ARITHMETIC(+, add)
  ODEFUSE_DETAIL_ARITHMETIC(-, subtract)
  ODEFUSE_DETAIL_ARITHMETIC(*, multiply)
  ODEFUSE_DETAIL_ARITHMETIC(/, divide)
#undef ODEFUSE_DETAIL_ARITHMETIC

  ODEFUSE_HD friend Mask operator<(Recorded a, Recorded b) { return compare<Operation::less>(a, b); }
  ODEFUSE_HD friend Mask operator<=(Recorded a, Recorded b) { return compare<Operation::less_equal>(a, b); }
  ODEFUSE_HD friend Mask operator==(Recorded a, Recorded b) { return compare<Operation::equal>(a, b); }
  ODEFUSE_HD friend Mask operator>(Recorded a, Recorded b) { return b < a; }
  ODEFUSE_HD friend Mask operator>=(Recorded a, Recorded b) { return b <= a; }
  ODEFUSE_HD friend Mask operator!=(Recorded a, Recorded b) { return !(a == b); }

 private:
  ODEFUSE_HD static Recorded of_word(double word) {
    Recorded x;
    x.word_ = word;
    return x;
  }

  /// Calls `Record` out of line on plain words, without temporaries or exceptions, so that a long functor
  /// compiles quickly.
  template <auto Record, class... Numbers>
  ODEFUSE_HD static Recorded outlined(Numbers... x) {
    return of_word(on_words<Record>(x.word_...));
  }

  template <auto Record, class... Words>
  ODEFUSE_DETAIL_NOINLINE static double on_words(Words... words) noexcept {
    return Record(of_word(words)...).word_;
  }

  template <Operation Op>
  ODEFUSE_HD static Mask compare(Recorded a, Recorded b) {
    return {outlined<&detail::record<Op, T>>(a, b), a.node() == constant   ? a.value()
                                                    : b.node() == constant ? b.value()
                                                                           : not_a_number<double>};
  }

  static constexpr std::uint64_t node_mark = 0x7ffd'ef05;
  double word_ = 0;
};

/// The arguments of a right-hand side that is being recorded.
template <class T, int N, int P>
struct RecordedCall {
  Recorded<T> t;
  Vec<Recorded<T>, P> p;
  Vec<Recorded<T>, N> y;
  Vec<Recorded<T>, N> dy;

  /// The one place where the user's function is compiled for `Recorded` numbers.
  ODEFUSE_DETAIL_MAY_CALL_HOST template <class F>
  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void make(const F& f) {
    t = Recorded<T>::at(Program<T>::slot_of_t);
    for (int i = 0; i < P; ++i) p[i] = Recorded<T>::at(Program<T>::slot_of_p + i);
    for (int i = 0; i < N; ++i) y[i] = Recorded<T>::at(Program<T>::slot_of_p + P + i);
    for (Recorded<T>& slope : dy) slope = {};
    const RecordedCall& given = *this;
    f(given.t, given.y, given.p, dy);
  }
};

}  // namespace odefuse::detail
