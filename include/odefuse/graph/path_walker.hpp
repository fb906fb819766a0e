// Takes a function through each of its paths, while it is recorded.
#pragma once

#include <csetjmp>
#include <utility>

#include "odefuse/core/irregular.hpp"
#include "odefuse/linalg/sparse_lu.hpp"

namespace odefuse::detail {

/// Steers the branches of a recorded function, so that repeated calls walk every path once.
class PathWalker {
 public:
  static constexpr int max_depth = 10;
  static constexpr int most_guesses = 4096;  ///< beyond that depth; more are an endless loop

  /// Chooses the outcome of a comparison with the constant `bound`, which is NaN if there is none. It gives
  /// up if one `site` in the code compares with constants that step by 1. That is a loop bounded by a
  /// recorded number, which would go on to index with numbers that never occur.
  bool decide(const void* site, double bound) {
    const double change = bound - std::exchange(last_bound_, bound);
    if (std::exchange(last_site_, site) == site && (change == 1 || change == -1)) give_up(WhyDense::integer);
    return depth_ == max_depth ? guess() : (path_ >> depth_++ & 1U) != 0;
  }

  /// Makes this call the last, and lets it return, so that its destructors run. Varied outcomes end its
  /// loops.
  bool guess() {
    if (++guesses_ > most_guesses) give_up(WhyDense::branches);
    return irregular<double>(guesses_) > 0;
  }

  bool guessing() const { return guesses_ > 0; }

  /// Calls `body` for every path. Returns false, with the cause in `why`, if it had to give up.
  template <class Body>
  ODEFUSE_DETAIL_HOST_NOINLINE static bool walk(WhyDense& why, const Body& body) {
    // The function may itself start a solve, and so another walk.
    const struct Restore {
      PathWalker outer;
      ~Restore() { current() = outer; }
    } restore{std::exchange(current(), PathWalker{})};
    if (setjmp(current().exit_) != 0) {
      why = current().why_;
      return false;
    }
    do {
      body();
    } while (!current().guessing() && current().advance());
    if (current().guessing()) why = WhyDense::branches;
    return !current().guessing();
  }

  /// Leaves the user's function at once. An exception would end the program if that is noexcept, so this
  /// jumps, and what the function has allocated in this one call is not freed.
  [[noreturn]] void give_up(WhyDense why) {
    why_ = why;
    std::longjmp(exit_, 1);
  }

  static PathWalker& current() {
    static thread_local PathWalker walker;
    return walker;
  }

 private:
  /// Moves to the next path, if there is one.
  bool advance() {
    while (depth_ > 0 && (path_ >> (depth_ - 1) & 1U) != 0) --depth_;
    if (depth_ == 0) return false;
    const unsigned last = 1U << (depth_ - 1);
    path_ = (path_ & (last - 1)) | last;
    depth_ = 0;
    last_site_ = nullptr;
    return true;
  }

  std::jmp_buf exit_ = {};
  const void* last_site_ = nullptr;
  double last_bound_ = 0;
  unsigned path_ = 0;
  int depth_ = 0;
  int guesses_ = 0;
  WhyDense why_ = WhyDense::fill;
};

}  // namespace odefuse::detail
