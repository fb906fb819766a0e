// Philox4x32-10 (Salmon, Moraes, Dror and Shaw 2011): random bits as a pure function of a key and a counter.
#pragma once

#include <cstdint>

#include "odefuse/core/vec.hpp"

namespace odefuse::detail {

using RandomWords = Vec<std::uint32_t, 4>;

ODEFUSE_DETAIL_INLINE constexpr RandomWords philox(RandomWords x, std::uint64_t key) {
  auto key0 = static_cast<std::uint32_t>(key);
  auto key1 = static_cast<std::uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * x[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * x[2];
    x = {second >> 32 ^ x[1] ^ key0, second, first >> 32 ^ x[3] ^ key1, first};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return x;
}

/// The words of one trajectory's step. A step may draw 2^20 blocks, and a trajectory take 2^44 steps.
ODEFUSE_DETAIL_INLINE constexpr RandomWords random_words(std::uint64_t seed, std::uint64_t trajectory,
                                                         std::uint64_t step, std::uint32_t block) {
  return philox({trajectory, trajectory >> 32, step, (step >> 32) << 20 | block}, seed);
}

/// Uniform on the open interval (0, 1).
template <class T>
ODEFUSE_DETAIL_INLINE constexpr T uniform(std::uint32_t high, [[maybe_unused]] std::uint32_t low) {
  if constexpr (sizeof(T) == 4) {
    return (T(high >> 9) + T(0.5)) * T(0x1p-23);
  } else {
    return (T(std::uint64_t{high} << 20 | low >> 12) + T(0.5)) * T(0x1p-52);
  }
}

}  // namespace odefuse::detail
