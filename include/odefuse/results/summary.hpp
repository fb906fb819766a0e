// The account of an ensemble's failures, in words.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "odefuse/results/storage.hpp"

namespace odefuse::detail {

/// Trivially copyable, so that processes can exchange theirs.
class Tally {
 public:
  template <class S>
  void add(std::uint64_t index, const Record<S>& record, std::size_t slots) {
    ++counts_[position(record.status)];
    const Example example{index,
                          static_cast<double>(value_of(record.stats.t_end)),
                          record.status,
                          record.leg,
                          record.stability_limited_leg,
                          (record.notes & Note::reached_zero) != 0};
    if (!is_ok(record.status) && record.status != Status::not_run) failures_.add(example);
    if (record.stability_limited_leg != 0) limited_.add(example);
    if ((record.notes & Note::pivoted) != 0) pivoted_.add(example);
    if (record.status == Status::success && static_cast<std::size_t>(record.saved) < slots)
      partial_.add(example);
  }

  void add_not_run(std::uint64_t count) { counts_.back() += count; }

  void merge(const Tally& other) {
    for (std::size_t s = 0; s < counts_.size(); ++s) counts_[s] += other.counts_[s];
    failures_.merge(other.failures_);
    limited_.merge(other.limited_);
    pivoted_.merge(other.pivoted_);
    partial_.merge(other.partial_);
  }

  std::uint64_t count(Status status) const { return counts_[position(status)]; }
  std::uint64_t good() const { return count(Status::success) + count(Status::stopped); }
  std::uint64_t total() const { return good() + failures_.count + count(Status::not_run); }

  ODEFUSE_DETAIL_COLD std::string describe(const OutputShape& shape) const {
    std::string lines =
        good() == total() ? concat("All ", total(), " trajectories are ok")
        : failures_.count > 0
            ? concat(failures_.count, " of ", total(), " trajectories failed")
            : concat("The solve was cancelled after ", good(), " of ", total(), " trajectories");
    const char* separator = ": ";
    for (std::size_t s = 0; s < counts_.size(); ++s) {
      if (counts_[s] == 0) continue;
      lines += concat(separator, counts_[s], " ",
                      to_string(s + 1 < counts_.size() ? static_cast<Status>(s) : Status::not_run));
      separator = ", ";
    }
    lines += ".\n";
    for (std::size_t n = 0; n < failures_.kept(); ++n) {
      const Example& failure = failures_.first[n];
      lines +=
          concat("  #", failure.index, ": ", to_string(failure.status), " at t = ", failure.t, " in ",
                 shape.leg_names[failure.leg], "; ", sign_cure(failure, shape), cure(failure, shape), "\n");
    }
    if (limited_.count > 0) {
      lines += concat("In ", limited_.count, " trajectories (first #", limited_.first[0].index, ") ",
                      shape.leg_names[limited_.first[0].stability_limited_leg - 1],
                      " was held back by stability rather than accuracy, so the system is stiff there; ",
                      stiff_cure(shape, limited_.first[0].stability_limited_leg - 1), ".\n");
    }
    if (partial_.count > 0) {
      lines += concat("In ", partial_.count, " trajectories (first #", partial_.first[0].index,
                      ") some save times are outside the span; those slots hold NaN.\n");
    }
    for (std::size_t leg = 0; leg < shape.legs; ++leg) {
      if (shape.stiff_legs[leg]) lines += detail::describe(shape.leg_names[leg], shape.jacobians[leg]);
    }
    if (pivoted_.count > 0) {
      lines += concat("In ", pivoted_.count, " trajectories (first #", pivoted_.first[0].index,
                      ") the sparse LU met bad pivots, and gave way to a slower dense one.\n");
    }
    return lines;
  }

 private:
  struct Example {
    std::uint64_t index;
    double t;
    Status status;
    int leg;
    int stability_limited_leg;
    bool reached_zero;
  };

  /// A count, and the cases with the lowest indices.
  struct Cases {
    std::uint64_t count = 0;
    std::array<Example, 5> first{};

    std::size_t kept() const { return std::min<std::uint64_t>(count, first.size()); }

    void add(Example example) {
      for (std::size_t n = 0; n < kept(); ++n) {
        if (example.index < first[n].index) std::swap(example, first[n]);
      }
      if (count < first.size()) first[count] = example;
      ++count;
    }

    void merge(const Cases& other) {
      for (std::size_t n = 0; n < other.kept(); ++n) add(other.first[n]);
      count += other.count - other.kept();
    }
  };

  static constexpr std::size_t statuses = static_cast<std::size_t>(Status::no_gradient) + 2;
  static std::size_t position(Status status) {
    return std::min(static_cast<std::size_t>(status), statuses - 1);
  }

  /// For the explicit leg `leg`: a stiff leg beside it should take more of the span.
  static const char* stiff_cure(const OutputShape& shape, int leg) {
    if (shape.automatic_legs[leg]) return "use the stiff method alone";
    const bool before = leg > 0 && shape.stiff_legs[leg - 1];
    const bool after = leg + 1 < max_legs && shape.stiff_legs[leg + 1];
    return before && after ? "move its first cutoff later or its second earlier"
           : before        ? "move the cutoff later"
           : after         ? "move the cutoff earlier"
                           : "use Rodas5P or Kvaerno5";
  }

  static const char* sign_cure(const Example& failure, const OutputShape& shape) {
    const bool numerical = failure.status == Status::non_finite || failure.status == Status::step_too_small ||
                           failure.status == Status::max_steps || failure.status == Status::no_convergence;
    if (!failure.reached_zero || !numerical) return "";
    return shape.constrained ? "the equations may push a non_negative state below zero there; if not, "
                             : "a state has fallen to zero or below, and if it must not, add "
                               "of::non_negative(); if it may, ";
  }

  ODEFUSE_DETAIL_COLD static std::string cure(const Example& failure, const OutputShape& shape) {
    const std::string or_stiff = shape.stiff_legs[failure.leg]
                                     ? ""
                                     : concat("; if it is stiff there, ", stiff_cure(shape, failure.leg));
    switch (failure.status) {
      case Status::invalid_input:
        return "t0, t1 and y0 must be finite (t1 may be infinite with a stopping event), cutoffs and jumps "
               "must not be NaN, and a save grid must be monotonic" +
               std::string(shape.constrained
                               ? "; with non_negative, neither y0 nor an action may make a state negative"
                               : "");
      case Status::non_finite:
        return "look for a NaN parameter, a function outside its domain, a solution that blows up, a fixed "
               "step that is too long, or an endless span whose event never comes";
      case Status::step_too_small:
        return "the solution may blow up there, or jump where jumps_at does not say so" + or_stiff;
      case Status::max_steps:
        return "raise max_steps or loosen the tolerances" + or_stiff;
      case Status::too_many_events:
        return "events may pile up there; if not, raise EventOptions::max_events";
      case Status::chattering:
        return "the right-hand side jumps at a level of the state and pushes it back from both sides, as dry "
               "friction does; smooth the jump, or let events switch between sliding and sticking";
      case Status::inconsistent:
        return "Newton's method found no solution of the algebraic equations; they may have none there, or "
               "need a better guess in y0 or from the action";
      case Status::high_index:
        return "the algebraic equations do not determine the algebraic states, so the index is above 1; "
               "differentiate the constraints until they do";
      case Status::no_gradient:
        return "times that move differently may coincide, which leaves only the one-sided derivatives of "
               "Dual; "
               "if not, look for a wrong Jacobian of your own, or a functor that changes between calls";
      case Status::no_convergence:
        return "use a shorter fixed step, or Adaptive";
      default:
        return "raise EventOptions::log_capacity, or the capacity of save_steps or save_dense";
    }
  }

  std::array<std::uint64_t, statuses> counts_{};
  Cases failures_;
  Cases limited_;
  Cases pivoted_;
  Cases partial_;
};

}  // namespace odefuse::detail
