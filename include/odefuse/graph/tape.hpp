// Where a GPU records a right-hand side, whose constants may be in memory that the host cannot read. One
// thread follows one path, and writes down its operations as they come. replay.hpp makes a graph of those.
#pragma once

#include <cstdint>
#include <cstring>

#include "odefuse/graph/graph.hpp"
#include "odefuse/graph/path_walker.hpp"
#include "odefuse/system/recorded_plan.hpp"

namespace odefuse::detail {

/// A `Node` whose operands are earlier entries, or one of the other kinds.
struct TapeEntry {
  static constexpr int table = -1;   ///< three words of the `TableRead` of the next lookup
  static constexpr int output = -2;  ///< `a` is the next component of dy
  static constexpr int table_entries = (sizeof(TableRead) + 3 * sizeof(int) - 1) / (3 * sizeof(int));

  int kind, a, b, c;
};

/// The first `depth` decisions of a path, with a bit for each.
struct TapePath {
  static constexpr int max_depth = 64;

  std::uint64_t ways;
  int depth;
};

/// Hashes of the tape, by which a later call sees that the functor's data have changed.
struct TapeDigest {
  std::uint64_t constants;
  std::uint64_t operations;
};

/// What follows the last decision of a `TapePath`.
struct TapeSegment {
  enum class End : std::uint8_t { returns, decides, gives_up };

  TapeDigest digest;  ///< of the tape from its start
  int size;           ///< of this segment, which may be more than was kept
  int condition;      ///< where it `decides`
  End end;
  WhyDense why;  ///< where it `gives_up`
};

struct KnownPath {
  TapePath path;
  TapeDigest digest;
};

/// It records a segment of `path`, or else compares each of the `known` paths with its digest.
struct TapeJob {
  TapePath path;
  TapeSegment* segment;
  TapeEntry* entries;
  int capacity;

  const KnownPath* known;
  Changes* changes;
  bool paths_depend_on_constants;  ///< whether other constants could open a path that is not known
};

class Tape {
 public:
  static constexpr int most_entries = 1 << 24;

  /// The first `inputs` entries are implied, and are the slots of a program.
  ODEFUSE_HD Tape(const TapeJob& job, unsigned number, int inputs)
      : job_(job),
        known_(job.known == nullptr ? nullptr : job.known + number),
        path_(known_ == nullptr ? job.path : known_->path),
        next_(inputs),
        first_kept_(path_.depth == 0 ? inputs : most_entries) {}

  /// On a GPU each tape has a block of its own.
  ODEFUSE_HD static Tape*& current() {
#if defined(__CUDA_ARCH__)
    __shared__ Tape* tape;
#else
    static thread_local Tape* tape = nullptr;
#endif
    return tape;
  }

  ODEFUSE_HD int enter(const Node& node) {
    return append({static_cast<int>(node.operation), node.a, node.b, node.c});
  }

  ODEFUSE_HD int enter(const TableRead& table) {
    int words[TapeEntry::table_entries][3] = {};
    memcpy(words, &table, sizeof table);
    for (const auto& three : words) append({TapeEntry::table, three[0], three[1], three[2]});
    return 0;
  }

  ODEFUSE_DETAIL_NOINLINE int append(TapeEntry entry) {
    if (next_ == most_entries) give_up(WhyDense::size);
    const bool is_data =
        entry.kind == TapeEntry::table || entry.kind == static_cast<int>(Operation::constant);
    mix(segment_.digest.operations, entry.kind, is_data ? 0 : entry.c);
    if (is_data) mix(segment_.digest.constants, entry.c, 0);
    mix(is_data ? segment_.digest.constants : segment_.digest.operations, entry.a, entry.b);
    if (next_ >= first_kept_ && segment_.size++ < job_.capacity) job_.entries[next_ - first_kept_] = entry;
    return next_++;
  }

  /// The host makes every decision, so the function stops at the first that its path lacks.
  ODEFUSE_HD bool decide(int condition) {
    mix(segment_.digest.operations, condition, depth_);
    if (depth_ == path_.depth) {
      segment_.condition = condition;
      stop(TapeSegment::End::decides);
    }
    if (depth_ + 1 == path_.depth) first_kept_ = next_;
    return (path_.ways >> depth_++ & 1U) != 0;
  }

  ODEFUSE_HD void give_up(WhyDense why) {
    segment_.why = why;
    stop(TapeSegment::End::gives_up);
  }

  ODEFUSE_HD void finish(TapeSegment::End end) {
    segment_.end = end;
    if (known_ == nullptr) {
      *job_.segment = segment_;
      return;
    }
    const bool constants = segment_.digest.constants != known_->digest.constants;
    if (constants) job_.changes->constants = 1;
    if (segment_.digest.operations != known_->digest.operations || end != TapeSegment::End::returns ||
        (constants && job_.paths_depend_on_constants))
      job_.changes->operations = 1;
  }

 private:
  /// Each step is a bijection, with the multiplier of Fibonacci hashing.
  ODEFUSE_HD static void mix(std::uint64_t& digest, int low, int high) {
    digest ^= static_cast<std::uint32_t>(low) | std::uint64_t{static_cast<std::uint32_t>(high)} << 32;
    for (int round = 0; round < 2; ++round) digest = (digest ^ digest >> 32) * 0x9e37'79b9'7f4a'7c15;
  }

  /// Leaves the user's function at once.
  ODEFUSE_HD void stop(TapeSegment::End end) {
    finish(end);
#if defined(__CUDA_ARCH__)
    asm volatile("exit;" ::: "memory");
#else
    PathWalker::current().give_up(segment_.why);
#endif
  }

  TapeJob job_;
  const KnownPath* known_;
  TapePath path_;
  TapeSegment segment_{{1, 1}, 0, 0, TapeSegment::End::returns, WhyDense::fill};
  int next_;
  int first_kept_;
  int depth_ = 0;
};

}  // namespace odefuse::detail
