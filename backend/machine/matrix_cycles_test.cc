#include "backend/machine/matrix_cycles.h"

#include "backend/target.h"
#include "support/testing.h"

namespace tilewright {
namespace {

int64_t Cycles(std::string_view unit, const ConvWork& work, int64_t passes = 0,
               DType type = DType::kBF16) {
  const Target target =
      ParseTarget(
          absl::StrCat(
              "tiles: 1 tile_bytes: 65536 clock_hz: 1e9 "
              "vertex_launch_cycles: 0 load_bytes_per_cycle: 65536 "
              "matrix_modes { input: 'bf16' partials: 'f32' block_in: 32 "
              "block_out: 32 macs_per_cycle: 1024 } matrix {",
              unit, "}"))
          .value();
  return MatrixTimer(target, MatrixUseOf(target, type, DType::kF32, {}, passes),
                     {}, DType::kF32, 1)
      .Cycles(work);
}

constexpr ConvWork kFourBlocks{.rows = 100, .in = 64, .out = 64};

TEST(MatrixCyclesTest, AnArrayFillsAndDrainsOnceOrForEachBlock) {
  EXPECT_EQ(Cycles("kind: 'streamed'", kFourBlocks), 400);
  EXPECT_EQ(Cycles("kind: 'systolic'", kFourBlocks), 400 + 64);
  EXPECT_EQ(Cycles("kind: 'systolic' buffers_weights: false "
                   "operand_bytes_per_cycle: 64",
                   kFourBlocks),
            4 * (32 + 100 + 64));
}

TEST(MatrixCyclesTest, FewRowsWaitForTheWeights) {
  const ConvWork one_row{.in = 64, .out = 64};
  EXPECT_EQ(Cycles("kind: 'streamed' rows: 8", one_row), 4 * 8);
  EXPECT_EQ(Cycles("kind: 'streamed' operand_bytes_per_cycle: 64", one_row),
            4 * 32);
}

TEST(MatrixCyclesTest, PassesAndSplitsDivideTheRate) {
  const std::string unit = "kind: 'streamed' input_bits: 7 weight_bits: 5";
  EXPECT_EQ(Cycles(unit, kFourBlocks, 1), 400);
  EXPECT_EQ(Cycles(unit, kFourBlocks, 3), 1200);
  EXPECT_EQ(Cycles(unit, kFourBlocks), 1600);
  EXPECT_EQ(Cycles(unit, kFourBlocks, 0, DType::kF32), 6 * 1600);
  EXPECT_EQ(Cycles(unit + " efficiency: 0.5 throttle: 0.5", kFourBlocks, 1),
            1600);
}

}  // namespace
}  // namespace tilewright
