#include "backend/machine/cycle_model.h"

#include "backend/target.h"
#include "support/testing.h"

namespace tilewright {
namespace {

TEST(CycleModelTest, TheMatrixKernelIsWithinThreePercentOfHardware) {
  const Target bow = LoadTarget("bow").value();
  const ConvTimer timer(bow, ConvMethod::kMatrix, DType::kF16, DType::kF16);
  // TessellateIPU measured 4N + 333 cycles for [N,16] x [16,16].
  for (int rows = 16; rows <= 2048; rows += 16) {
    const double measured = 4 * rows + 333;
    EXPECT_NEAR(timer.Cycles({.rows = rows, .in = 16, .out = 16}), measured,
                0.03 * measured);
  }
}

TEST(CycleModelTest, LongProductsApproachThePeakAndNeverPassIt) {
  const Target mk2 = LoadTarget("mk2").value();
  const ConvWork work{.rows = 6000, .in = 64, .out = 64};
  for (const auto& [input, partials, peak] :
       {std::tuple(DType::kF32, DType::kF32, 16),
        std::tuple(DType::kF16, DType::kF32, 32),
        std::tuple(DType::kF16, DType::kF16, 64)}) {
    const int64_t cycles =
        ConvTimer(mk2, ConvMethod::kMatrix, input, partials).Cycles(work);
    EXPECT_GT(cycles * peak, work.macs());
    EXPECT_LT(cycles * peak, work.macs() * 101 / 100);
  }
}

TEST(CycleModelTest, NarrowInputsFillTheUnitWithKernelRows) {
  const Target mk2 = LoadTarget("mk2").value();
  const ConvTimer timer(mk2, ConvMethod::kMatrix, DType::kF16, DType::kF32);
  EXPECT_EQ(timer.Cycles({.rows = 60, .in = 4, .out = 8, .kernel_rows = 4}),
            timer.Cycles({.rows = 60, .in = 16, .out = 8}));
}

TEST(CycleModelTest, ATinyElementwiseStepTakesAbout330Cycles) {
  Expr negate = Expr::Identity(DType::kF32);
  negate.Add({Fn::kNeg, DType::kF32, {0}});
  const TensorType block{DType::kF32, {4}};
  EXPECT_EQ(
      CostOf(LoadTarget("mk2").value(), vertex::Map{negate}, {block}, block)
          .cycles,
      331);
}

}  // namespace
}  // namespace tilewright
