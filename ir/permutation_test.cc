#include "ir/permutation.h"

#include "support/testing.h"

namespace tilewright {
namespace {

TEST(Permutation, InvertsAThreeCycle) {
  const Dims shape = {2, 3, 5};
  const Permutation from = Permutation::ComesFrom({1, 2, 0}).value();
  const Permutation to = from.Inverse();
  EXPECT_EQ(from.Apply(shape), (Dims{3, 5, 2}));
  EXPECT_EQ(to.Apply(shape), (Dims{5, 2, 3}));
  EXPECT_TRUE(from.Then(to).IsIdentity());
}

TEST(Permutation, CanBeBuiltFromWhereEachAxisGoes) {
  const Permutation to = Permutation::GoesTo({1, 2, 0}).value();
  EXPECT_EQ(to.Apply(Dims{2, 3, 5}), (Dims{5, 2, 3}));
  EXPECT_EQ(to.destinations(), (Dims{1, 2, 0}));
  EXPECT_EQ(to, Permutation::ComesFrom({2, 0, 1}).value());
  EXPECT_ERROR(Permutation::GoesTo({1, 1}), "axis 1 appears twice");
}

TEST(Permutation, ComposesInOrder) {
  const Permutation cycle = Permutation::ComesFrom({1, 2, 0}).value();
  const Permutation swap = Permutation::ComesFrom({1, 0, 2}).value();
  EXPECT_EQ(cycle.Then(swap).Apply(Dims{2, 3, 5}), (Dims{5, 3, 2}));
  EXPECT_EQ(swap.Then(cycle).Apply(Dims{2, 3, 5}), (Dims{2, 5, 3}));
}

TEST(Permutation, CannotBeBuiltInvalid) {
  EXPECT_ERROR(Permutation::ComesFrom({0, 0}), "axis 0 appears twice");
  EXPECT_ERROR(Permutation::ComesFrom({0, -1}), "axis -1 is out of range");
  EXPECT_ERROR(Permutation::ComesFrom({0, 2}), "axis 2 is out of range");
  EXPECT_ERROR(Permutation::ComesFrom(Range(0, 17)), "over the limit");
}

}  // namespace
}  // namespace tilewright
