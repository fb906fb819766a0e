// One call from XLA, without XLA's types: the buffers, and where each trajectory is in them.
//
// An operand has the shape [batch..., size, parts]. Each of its batch axes has the length of the ensemble's,
// or 1 where the trajectories share it. `parts` is 1, or holds a value and then its derivatives.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "odefuse/odefuse.hpp"

namespace odefuse::detail::bridge {

inline constexpr int most_batch_axes = 8;

struct Buffer {
  void* data;
  std::vector<std::int64_t> shape;

  std::size_t count() const {
    std::size_t product = 1;
    for (const std::int64_t length : shape) product *= static_cast<std::size_t>(length);
    return product;
  }
};

struct Call {
  std::vector<Buffer> operands;
  std::vector<Buffer> results;
  std::int64_t max_steps;
  bool must_succeed;  ///< whether a trajectory that fails is an error of the call
};

/// The operands that every call starts with, as in _problem.py. Parameters, tables and a cotangent follow.
struct Role {
  enum : std::uint8_t {
    t0,
    t1,
    y0,
    step,
    rtol,
    atol,
    max_step,
    gains,
    cutoffs,
    step_times,
    jump_times,
    save_times,
    constants,
    count
  };
};

/// An operand as a kernel reads it.
template <class T>
struct Operand {
  /// Neighbouring axes along which it varies. The trajectory `index` is at `index / period % length` in them.
  struct Run {
    std::uint64_t period;
    std::uint64_t length;
  };

  const T* data = nullptr;
  int size = 0;
  int parts = 0;
  int runs = 0;
  Vec<Run, most_batch_axes / 2> run{};

  /// The number of the copy that a trajectory reads.
  ODEFUSE_HD std::uint64_t member(std::uint64_t index) const {
    std::uint64_t number = 0;
    for (int n = 0; n < runs; ++n) number = number * run[n].length + index / run[n].period % run[n].length;
    return number;
  }

  ODEFUSE_HD const T* of(std::uint64_t index) const { return data + member(index) * size * parts; }

  /// Writes the numbers of one trajectory, and returns their end.
  template <class S>
  ODEFUSE_HD S* copy(std::uint64_t index, S* out) const {
    const T* in = of(index);
    for (int j = 0; j < size; ++j, in += parts, ++out) {
      *out = in[0];
      if constexpr (derivatives_of<S> > 0) {
        for (int k = 1; k < parts; ++k) out->grad[k - 1] = in[k];
      }
    }
    return out;
  }
};

/// The ensemble's batch axes.
class Batch {
 public:
  explicit Batch(const std::vector<Buffer>& operands) : lengths_(operands.at(0).shape.size() - 2, 1) {
    if (lengths_.size() > most_batch_axes)
      throw_invalid_argument("a solve is under ", lengths_.size(), " vmaps; the limit is ", +most_batch_axes);
    for (const Buffer& operand : operands) {
      for (std::size_t axis = 0; axis < lengths_.size(); ++axis) {
        if (operand.shape.at(axis) != 1) lengths_[axis] = static_cast<std::uint64_t>(operand.shape[axis]);
      }
    }
    for (const std::uint64_t length : lengths_) count_ *= length;
  }

  std::uint64_t count() const { return count_; }

  /// The ensemble must not be empty.
  template <class T>
  Operand<T> operand(const Buffer& buffer) const {
    Operand<T> made{static_cast<const T*>(buffer.data), static_cast<int>(buffer.shape.at(lengths_.size())),
                    static_cast<int>(buffer.shape.back())};
    std::uint64_t period = count_;
    bool in_run = false;
    for (std::size_t axis = 0; axis < lengths_.size(); ++axis) {
      if (lengths_[axis] == 1) continue;
      period /= lengths_[axis];
      const bool varies = buffer.shape[axis] != 1;
      if (varies && !in_run) made.run[made.runs++].length = 1;
      if (varies) made.run[made.runs - 1] = {period, made.run[made.runs - 1].length * lengths_[axis]};
      in_run = varies;
    }
    return made;
  }

 private:
  std::vector<std::uint64_t> lengths_;
  std::uint64_t count_ = 1;
};

/// The buffers of a call on the CPU. device.cuh has the same for a GPU.
struct HostMemory {
  static Cpu backend() { return {}; }
  static std::int64_t path_capacity(std::int64_t /*points*/) { return 0; }

  /// What the host can read of a buffer.
  template <class X>
  static std::span<const X> read(const Buffer& buffer) {
    return {static_cast<const X*>(buffer.data), buffer.count() * sizeof(RealOf<X>) / sizeof(X)};
  }

  /// Lets `fill(pointer)` write all of a buffer on the host.
  template <class X>
  static void write(const Buffer& buffer, const auto& fill) {
    fill(static_cast<X*>(buffer.data));
  }
};

}  // namespace odefuse::detail::bridge
