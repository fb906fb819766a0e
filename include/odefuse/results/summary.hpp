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
    const Example example{index, static_cast<double>(value_of(record.stats.t_end)), record.status, record.leg,
                          record.stability_limited_leg};
    if (!is_ok(record.status) && record.status != Status::not_run) failures_.add(example);
    if (record.stability_limited_leg != 0) held_.add(example);
    if (record.status == Status::success && static_cast<std::size_t>(record.saved) < slots)
      partial_.add(example);
  }

  void add_not_run(std::uint64_t count) { counts_.back() += count; }

  void merge(const Tally& other) {
    for (std::size_t s = 0; s < counts_.size(); ++s) counts_[s] += other.counts_[s];
    failures_.merge(other.failures_);
    held_.merge(other.held_);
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
      lines += concat("  #", failure.index, ": ", to_string(failure.status), " at t = ", failure.t, " in ",
                      shape.leg_names[failure.leg], "; ", cure(failure, shape), "\n");
    }
    if (held_.count > 0) {
      lines += concat("In ", held_.count, " trajectories (first #", held_.first[0].index, ") ",
                      shape.leg_names[held_.first[0].stability_limited_leg - 1],
                      " was held back by stability rather than accuracy, so the system is stiff there; ",
                      stiff_cure(shape), ".\n");
    }
    if (partial_.count > 0) {
      lines += concat("In ", partial_.count, " trajectories (first #", partial_.first[0].index,
                      ") some save times are outside the span; those slots hold NaN.\n");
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

  static constexpr std::size_t statuses = static_cast<std::size_t>(Status::log_full) + 2;
  static std::size_t position(Status status) {
    return std::min(static_cast<std::size_t>(status), statuses - 1);
  }

  static const char* stiff_cure(const OutputShape& shape) {
    return shape.legs > 1 ? "move the cutoff later" : "use Rodas5P or Kvaerno5";
  }

  ODEFUSE_DETAIL_COLD static std::string cure(const Example& failure, const OutputShape& shape) {
    const std::string or_stiff =
        shape.stiff_legs[failure.leg] ? "" : concat("; if it is stiff there, ", stiff_cure(shape));
    switch (failure.status) {
      case Status::invalid_input:
        return "t0, t1 and y0 must be finite (t1 may be infinite with a stopping event), cutoffs and jumps "
               "must not be NaN, and a save grid must be monotonic";
      case Status::non_finite:
        return "look for a NaN parameter, a function outside its domain, a solution that blows up, a fixed "
               "step that is too long, or an endless span whose event never comes";
      case Status::step_too_small:
        return "the solution may blow up there, or jump where jumps_at does not say so" + or_stiff;
      case Status::max_steps:
        return "raise max_steps or loosen the tolerances" + or_stiff;
      case Status::too_many_events:
        return "events may pile up there; if not, raise EventOptions::max_events";
      case Status::no_convergence:
        return "use a shorter fixed step, or Adaptive";
      default:
        return "raise EventOptions::log_capacity, or the capacity of save_steps or save_dense";
    }
  }

  std::array<std::uint64_t, statuses> counts_{};
  Cases failures_;
  Cases held_;
  Cases partial_;
};

}  // namespace odefuse::detail
