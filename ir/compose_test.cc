#include "ir/compose.h"

#include "backend/host/evaluator.h"
#include "support/testing.h"

namespace tilewright {
namespace {

using testing::ElementsAre;

class ComposeTest : public testing::Test {
 protected:
  // 0, 1, 2... in row-major order.
  Value Ramp(const Dims& shape) {
    return Reshape(Int64s(builder_, Range(0, Product(shape))), shape);
  }

  // The shape and the elements.
  std::string Text(Value x) {
    CHECK_OK(builder_.status());
    builder_.AddOutput("y", x);
    const Tensor y = Evaluate(builder_.graph(), {}).value().back();
    return absl::StrCat(ToString(y.shape()), " ", ToString(y.ToInts()));
  }

  Builder builder_;
};

// Expected values are what numpy gives.
TEST_F(ComposeTest, Broadcasts) {
  EXPECT_EQ(Text(Ramp({2, 1}) * 10 - Ramp({3})), "[2,3] [0,-1,-2,10,9,8]");
  EXPECT_EQ(Text(Iota(builder_, {2, 2}, -2)), "[2,2] [0,0,1,1]");
}

TEST_F(ComposeTest, MultipliesVectorsAndBatches) {
  EXPECT_EQ(Text(Matmul(Ramp({3}), Ramp({3}))), "[] [5]");
  EXPECT_EQ(Text(Matmul(Ramp({2}), Ramp({2, 2, 1}))), "[2,1] [1,3]");
  EXPECT_EQ(Text(Matmul(Ramp({2, 1, 2}), Ramp({2}))), "[2,1] [1,3]");
  EXPECT_EQ(Text(Matmul(Ramp({2, 1, 1, 2}), Ramp({2, 2, 1}))),
            "[2,2,1,1] [1,3,3,13]");
}

TEST_F(ComposeTest, SplitsAndJoinsWindowsInAnyOrder) {
  const Values parts = SplitWindows(
      Ramp({2, 3}), {{{1, 1}, {1, 2}}, {{0, 0}, {2, 1}}, {{0, 1}, {1, 2}}});
  EXPECT_EQ(Text(parts[0]), "[1,2] [4,5]");
  EXPECT_EQ(
      Text(ConcatWindows(parts, {2, 3}, {Dims{0, 0}, Dims{0, 2}, Dims{1, 0}})),
      "[2,3] [4,5,0,1,2,3]");
}

TEST_F(ComposeTest, RefusesWindowsThatOverlap) {
  ConcatWindows({Ramp({2}), Ramp({2})}, {4}, {Dims{1}, Dims{0}});
  EXPECT_ERROR(builder_.status(), "overlap");
}

TEST_F(ComposeTest, TakesAlongAnAxis) {
  const Value indices = Reshape(Int64s(builder_, {-1, 0}), {2, 1});
  EXPECT_EQ(Text(Take(Ramp({2, 3, 2}), indices, 1)),
            "[2,2,1,2] [4,5,0,1,10,11,6,7]");
  EXPECT_EQ(Text(Take(Ramp({2, 3}), Like(indices, 1), -1)), "[2] [1,4]");
}

TEST_F(ComposeTest, Rearranges) {
  const Value x = Ramp({2, 3});
  EXPECT_EQ(Text(Pad(x, {0, -1}, {-1, 1}, Scalar::FromInt(DType::kI64, 9))),
            "[1,3] [1,2,9]");
  const Values parts = Split(x, -1, {1, 2});
  EXPECT_EQ(Text(Concat({parts[1], parts[0]}, -1)), "[2,3] [1,2,0,4,5,3]");
  EXPECT_THAT(MoveAxis(Ramp({2, 3, 4}), 0, -1).shape(), ElementsAre(3, 4, 2));
  EXPECT_THAT(Unsqueeze(x, -1).shape(), ElementsAre(2, 3, 1));
  EXPECT_EQ(Slice(Transpose(Reshape(x, {2, 3}), {0, 1}), 1, 0, 3), x);
}

TEST_F(ComposeTest, AMeanDoesNotOverflowANarrowType) {
  const Value x = Full(builder_, Scalar::FromInt(DType::kF16, 100), {70000});
  EXPECT_EQ(Text(Mean(x, {0})), "[1] [100]");
}

TEST_F(ComposeTest, TheFirstErrorSticks) {
  const Value bad = Ramp({2}) + Ramp({3});
  Concat(Split(Squeeze(Matmul(bad, Take(bad, bad, 4)), {7}), 2, {1, 1}), 3);
  EXPECT_ERROR(builder_.Finish(), "the shapes [2] and [3] do not broadcast");
}

}  // namespace
}  // namespace tilewright
