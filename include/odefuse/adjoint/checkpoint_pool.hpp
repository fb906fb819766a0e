// Hands out the memory for checkpoints.
#pragma once

#include <cstddef>
#include <cstdint>

#include "odefuse/adjoint/checkpoints.hpp"
#include "odefuse/core/arena.hpp"
#include "odefuse/system/team_program.hpp"

namespace odefuse::detail {

/// Each worker's memory for checkpoints: a part for each of the trajectories that it can hold at once, which
/// on a GPU is one, and then the pages for all of them.
template <class T, class Head, class Team, int Stride>
struct CheckpointPool {
  static constexpr bool on_cpu = detail::on_cpu<Team, Stride>;

  PageLayout pages;
  int parts = 0;
  WorkerMemory<Team> memory = {};

  ODEFUSE_DETAIL_INLINE std::size_t bytes() const {
    return stocks_bytes + parts * (part_bytes + whole_lines(pages.count * pages.stride * sizeof(T)));
  }

  ODEFUSE_DETAIL_INLINE static PageRing<T>* ring_of(Head* head) { return &part_of(head)->ring; }

  ODEFUSE_DETAIL_INLINE void clear() const {
    if (!leads<Team>()) return;
    T* const first_page = reinterpret_cast<T*>(part(parts));
    if constexpr (on_cpu) {
      stocks() = {nullptr, {nullptr, first_page}};
      for (int n = parts - 1; n >= 0; --n) {
        part(n)->ring = {pages, &stocks().pages, {}};
        give_back(&part(n)->head);
      }
    } else {
      PageRing<T>& ring = part(0)->ring;
      ring.layout = pages;
      ring.stock = nullptr;
      ring.pages[0] = first_page;
    }
  }

  ODEFUSE_DETAIL_INLINE Head* take() const {
    if constexpr (on_cpu) {
      Part* const taken = stocks().parts;
      stocks().parts = taken->next;
      return &taken->head;
    } else {
      return &part(0)->head;
    }
  }

  ODEFUSE_DETAIL_INLINE void give_back([[maybe_unused]] Head* head) const {
    if constexpr (on_cpu) {
      ring_of(head)->give_back_all();
      part_of(head)->next = stocks().parts;
      stocks().parts = part_of(head);
    }
  }

 private:
  struct Part {
    Head head;
    PageRing<T> ring;
    Part* next;  ///< in the stock
  };

  /// What no trajectory of a CPU thread holds.
  struct Stocks {
    Part* parts;
    PageStock<T> pages;
  };

  static constexpr std::size_t stocks_bytes = on_cpu ? whole_lines(sizeof(Stocks)) : 0;
  static constexpr std::size_t part_bytes = whole_lines(sizeof(Part));

  ODEFUSE_DETAIL_INLINE char* own() const { return own_memory<Team, Stride>(memory, bytes()); }
  ODEFUSE_DETAIL_INLINE Stocks& stocks() const { return *reinterpret_cast<Stocks*>(own()); }
  ODEFUSE_DETAIL_INLINE Part* part(int n) const {
    return reinterpret_cast<Part*>(own() + stocks_bytes + n * part_bytes);
  }
  ODEFUSE_DETAIL_INLINE static Part* part_of(Head* head) { return reinterpret_cast<Part*>(head); }
};

}  // namespace odefuse::detail
