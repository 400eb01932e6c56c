#include "lowering/layout/propagation.h"

#include "lowering/layout/partition.h"
#include "support/testing.h"

namespace tilewright {
namespace {

Layout Split(const Dims& shape, const Dims& counts) {
  Layout layout = Layout::Whole(shape);
  for (size_t i = 0; i < shape.size(); ++i)
    layout.axes[i] = Cut({0, shape[i]}, counts[i]);
  AssignTiles(layout);
  return layout;
}

TEST(PartitionTest, CutsFallOnGrainsAndAreEven) {
  EXPECT_EQ(Cut({0, 36}, 2, 8, 10), (Parts{{0, 24, 0}, {24, 12, 10}}));
  EXPECT_EQ(Cut({5, 2}, 9).size(), 2);
}

TEST(PartitionTest, RefiningKeepsWholeAxesAndTheLeastSize) {
  EXPECT_EQ(Refine(Layout::Whole({4, 6, 50}), 8, 1, {0}).LargestBlock(),
            (Dims{4, 1, 50}));
  EXPECT_EQ(Refine(Layout::Whole({1000}), 1472, 100).block_count(), 10);
}

TEST(PartitionTest, CollapsedAxesBecomeReplicas) {
  const Layout bias = Collapsed(Split({6, 8}, {3, 2}), {0});
  EXPECT_EQ(bias.block_count(), 2);
  EXPECT_EQ(bias.replicas, (std::vector<int64_t>{0, 2, 4}));
}

TEST(PropagationTest, APermuteMovesTheAxesButNotTheMemory) {
  const Layout layout = Split({2, 3, 4}, {2, 1, 2});
  const View cycle = op::Permute{Permutation::ComesFrom({1, 2, 0}).value()};
  const Layout moved = Propagate(layout, cycle, {3, 4, 2}).value_or(Layout());
  EXPECT_EQ(moved.LargestBlock(), (Dims{3, 2, 1}));
  EXPECT_EQ(moved.Strides({3, 4, 2}), (Dims{4, 1, 12}));
  EXPECT_EQ(Unwind(moved, cycle, {2, 3, 4}), layout);
}

TEST(PropagationTest, AReshapeKeepsOnlyContiguousBlocks) {
  const View flatten = op::Reshape{{24}};
  EXPECT_EQ(Propagate(Split({4, 6}, {2, 1}), flatten, {24}), Split({24}, {2}));
  EXPECT_EQ(Propagate(Split({4, 6}, {4, 2}), flatten, {24}), Split({24}, {8}));
  EXPECT_EQ(Propagate(Split({4, 6}, {2, 2}), flatten, {24}), std::nullopt);
  EXPECT_EQ(Unwind(Split({24}, {8}), flatten, {4, 6}), Split({4, 6}, {4, 2}));
  EXPECT_EQ(Unwind(Split({24}, {3}), flatten, {4, 6}), std::nullopt);
}

TEST(PropagationTest, WhatASliceDropsJoinsTheNearestBlock) {
  const View odd = op::Slice{{1}, {4}, {2}};
  EXPECT_EQ(Unwind(Split({4}, {2}), odd, {12}).value_or(Layout()).axes.at(0),
            (Parts{{0, 5, 0}, {5, 7, 1}}));
  EXPECT_EQ(Propagate(Split({12}, {4}), odd, {4}).value_or(Layout()).axes.at(0),
            (Parts{{0, 1, 0}, {1, 2, 1}, {3, 1, 2}}));
}

}  // namespace
}  // namespace tilewright
