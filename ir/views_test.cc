#include "ir/views.h"

#include "support/testing.h"

namespace tilewright {
namespace {

TEST(Views, ASliceEndsWithinItsOperand) {
  EXPECT_EQ(ViewShape(op::Slice{{1}, {3}, {2}}, {6}).value(), Dims{3});
  EXPECT_ERROR(ViewShape(op::Slice{{1}, {3}, {2}}, {5}), "outside [5]");
  EXPECT_ERROR(ViewShape(op::Slice{{1}, {1}, {0}}, {5}), "outside [5]");
  EXPECT_OK(ViewShape(op::Slice{{5}, {0}, {1}}, {5}));
}

TEST(Views, APadGoesBetweenElementsToo) {
  const op::Pad pad{{1}, {2}, {3}};
  EXPECT_EQ(ViewShape(pad, {3}).value(), Dims{12});
  EXPECT_EQ(ViewShape(pad, {0}).value(), Dims{3});
  EXPECT_EQ(SliceOf(pad, {3}), (op::Slice{{1}, {3}, {4}}));
  EXPECT_ERROR(ViewShape(op::Pad{{-1}, {0}, {0}}, {3}), "cannot pad");
}

TEST(Views, RefuseOperandsThatDoNotFit) {
  EXPECT_ERROR(ViewShape(op::Reshape{{7}}, {2, 3}),
               "cannot reshape [2,3] to [7]");
  EXPECT_ERROR(ViewShape(op::Broadcast{{4}}, {2}), "cannot broadcast");
  EXPECT_ERROR(ViewShape(op::Broadcast{{1, 2}}, {2}), "cannot broadcast");
  EXPECT_ERROR(ViewShape(op::Reverse{{1, 0}}, {2, 3}), "ascending");
  EXPECT_ERROR(ViewShape(op::Permute{Permutation::Identity(1)}, {2, 3}),
               "cannot permute");
}

TEST(Views, GroupsAreMinimalAndSkipAxesOfSizeOne) {
  EXPECT_THAT(GroupAxes({2, 1, 3, 4, 6, 1}, {6, 1, 3, 8}),
              testing::ElementsAre(ReshapeGroup{{0, 2}, {0}},
                                   ReshapeGroup{{3, 4}, {2, 3}}));
  EXPECT_THAT(GroupAxes({1, 1}, {}), testing::IsEmpty());
}

}  // namespace
}  // namespace tilewright
