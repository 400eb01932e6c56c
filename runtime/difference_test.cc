#include "runtime/difference.h"

#include <cmath>

#include "support/testing.h"

namespace tilewright {
namespace {

double Between(double a, double b, DType type = DType::kF32) {
  return Difference(Tensor::FromDoubles({type, {2}}, {a, 8}),
                    Tensor::FromDoubles({type, {2}}, {b, 8}));
}

TEST(DifferenceTest, IsRelativeToTheLargestAndHidesNoNan) {
  EXPECT_EQ(Between(1, 2), 0.125);
  EXPECT_EQ(Between(NAN, -NAN), 0);
  EXPECT_EQ(Between(NAN, 1), INFINITY);
  EXPECT_EQ(Between(INFINITY, -INFINITY), INFINITY);
  EXPECT_EQ(Between(1, 2, DType::kI32), INFINITY);
}

TEST(DifferenceTest, NarrowFloatsGetMoreRoom) {
  EXPECT_EQ(ToleranceFor(DType::kF32), 1e-3);
  EXPECT_EQ(ToleranceFor(DType::kF16), 0x1p-7);
  EXPECT_EQ(ToleranceFor(DType::kI64), 0);
}

}  // namespace
}  // namespace tilewright
