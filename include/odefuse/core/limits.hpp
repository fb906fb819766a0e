// The largest systems, which follow from the vectors that a step keeps on the stack. Numbers are the states
// with their derivatives.
#pragma once

namespace odefuse::detail {

inline constexpr int max_states = 1024;
inline constexpr int max_numbers = 16384;
inline constexpr int max_numbers_in_packs = 2048;
inline constexpr int max_numbers_on_gpu = 4096;

}  // namespace odefuse::detail
