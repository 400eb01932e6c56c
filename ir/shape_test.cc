#include "ir/shape.h"

#include "support/testing.h"

namespace tilewright {
namespace {

TEST(Shape, RefusesWhatCouldOverflow) {
  EXPECT_OK(CheckShape({1 << 18, 1 << 18}));
  EXPECT_ERROR(CheckShape({1 << 18, (1 << 18) + 1}), "over the limit");
  EXPECT_ERROR(CheckShape({0, kMaxElements, kMaxElements}), "over the limit");
  EXPECT_ERROR(CheckShape({2, -1}), "negative");
  EXPECT_ERROR(CheckShape(Dims(kMaxRank + 1, 1)), "rank 13");
}

TEST(Shape, CountsInRowMajorOrder) {
  EXPECT_EQ(RowMajorStrides({2, 3, 4}), (Dims{12, 4, 1}));
  Dims index = {0, 2};
  EXPECT_TRUE(NextIndex({2, 3}, index));
  EXPECT_EQ(index, (Dims{1, 0}));
  index = {1, 2};
  EXPECT_FALSE(NextIndex({2, 3}, index));
  EXPECT_EQ(index, (Dims{0, 0}));
}

TEST(Shape, BroadcastsAsNumpyDoes) {
  EXPECT_EQ(BroadcastShapes({7, 1, 5}, {8, 1, 6, 1}), (Dims{8, 7, 6, 5}));
  EXPECT_EQ(BroadcastShapes({1}, {0}), Dims{0});
  EXPECT_EQ(BroadcastShapes({2, 1}, {8, 4, 3}), std::nullopt);
}

TEST(Shape, IntersectsBoxes) {
  const Box box{{0, 2}, {4, 4}};
  EXPECT_EQ(Intersect(box, {{3, 0}, {5, 4}}), (Box{{3, 2}, {1, 2}}));
  EXPECT_EQ(Intersect(box, {{4, 2}, {1, 1}}), std::nullopt);
}

}  // namespace
}  // namespace tilewright
