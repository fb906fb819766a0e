// The pages that hold the checkpoints of a gradient.
#include <gtest/gtest.h>

#include <vector>

#include "odefuse/adjoint/checkpoints.hpp"

namespace checkpoint_pages_test {

using namespace odefuse::detail;
using Stack = CheckpointStack<double, 2, Alone>;

struct Pages : testing::Test {
  static constexpr int largest = Stack::size_with(3);
  PageLayout layout = lay_out_pages(5000, largest, chunk_size<double>, PageLayout::most_pages);
  std::vector<double> memory = std::vector<double>(2 * layout.count * layout.stride);
  PageStock<double> stock{nullptr, memory.data()};
  PageRing<double> rings[2] = {{layout, &stock, {}}, {layout, &stock, {}}};
  Stack stacks[2] = {{rings, 0, 0, INT64_MAX, 0}, {rings + 1, 0, 0, INT64_MAX, 0}};

  static void push(Stack& stack, int n) {
    Checkpoint<double>* top = stack.push(CheckpointKind::step, 0, n, 1 + n % 3);
    Stack::row(top, n % 3)[1] = -n;
  }

  static bool pops(Stack& stack, int n) {
    Checkpoint<double>* top = stack.peek();
    if (top == nullptr || top->t != n || Stack::row(top, n % 3)[1] != -n) return false;
    stack.pop(*top);
    return true;
  }
};

TEST_F(Pages, OneTrajectoryFillsThoseThatAnotherLeaves) {
  constexpr int count = 300;
  ASSERT_GE(layout.count, 8);
  for (int n = 0; n < count; ++n) push(stacks[0], n);
  const double* const touched = stock.fresh;
  for (int n = 0; n < count; ++n) {
    ASSERT_TRUE(pops(stacks[0], count - 1 - n)) << n;
    push(stacks[1], n);
  }
  for (int n = count - 1; n >= 0; --n) ASSERT_TRUE(pops(stacks[1], n)) << n;
  EXPECT_LE(stock.fresh - touched, 2 * layout.stride);
}

TEST_F(Pages, ARingThatHasGoneRoundKeepsTheNewest) {
  constexpr int count = 1000;
  Stack& stack = stacks[0];
  for (int n = 0; n < count; ++n) push(stack, n);
  const std::int64_t top = stack.top;
  stack.floor = top - layout.capacity();
  for (int n = count - 1; stack.peek() != nullptr; --n) {
    ASSERT_TRUE(pops(stack, n)) << n;
    push(stacks[1], n);
  }
  EXPECT_GT(top - stack.top, layout.capacity() - largest);
  EXPECT_LE(stock.fresh, memory.data() + memory.size());
}

}  // namespace checkpoint_pages_test
