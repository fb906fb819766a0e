// A team of host threads; see core/team.hpp.
#pragma once

#include <array>
#include <barrier>
#include <cstring>
#include <thread>
#include <vector>

#include "odefuse/core/team.hpp"

class EmulatedTeam {
 public:
  static constexpr int size = 4;

  /// Every member calls `body()`.
  template <class Body>
  static void run(void* shared, Body body) {
    Common common;
    common.shared = static_cast<char*>(shared);
    std::vector<std::thread> members;
    members.reserve(size);
    for (int member = 0; member < size; ++member) {
      members.emplace_back([&, member] {
        own() = {member, &common};
        body();
      });
    }
    for (std::thread& member : members) member.join();
  }

  static int member() { return own().member; }
  static void meet() { own().common->barrier.arrive_and_wait(); }
  static char* shared_memory() { return own().common->shared; }
  static odefuse::detail::TeamMemory& memory() { return own().common->memory; }

  static bool any(bool vote) {
    return combine(vote, [](bool a, bool b) { return a || b; });
  }

  /// A GPU's is no barrier for memory, so only its simulator finds code that takes it for one.
  template <class V, class Op>
  static V combine(V x, Op op) {
    auto& words = own().common->words[own().turn ^= 1];
    std::memcpy(&words[member()], &x, sizeof x);
    meet();
    for (int other = 0; other < size; ++other) {
      V next;
      std::memcpy(&next, &words[other], sizeof next);
      x = other == 0 ? next : op(x, next);
    }
    return x;
  }

 private:
  struct Common {
    std::barrier<> barrier{size};
    char* shared = nullptr;
    odefuse::detail::TeamMemory memory{};
    std::array<std::uint64_t, size> words[2] = {};
  };
  struct Own {
    int member = 0;
    Common* common = nullptr;
    int turn = 0;
  };

  static Own& own() {
    static thread_local Own mine;
    return mine;
  }
};
