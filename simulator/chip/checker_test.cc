#include "simulator/chip/checker.h"

#include "backend/program/program_text.h"
#include "backend/target.h"
#include "simulator/chip/simulator.h"
#include "support/testing.h"

namespace tilewright {
namespace {

// Runs steps twice, on one tile that computes and one I/O tile, with the input
// [1, 2]. %b1 and %b3 are on the I/O tile.
absl::StatusOr<Tensor> RunChecked(std::string_view steps) {
  ABSL_ASSIGN_OR_RETURN(const Program program,
                        ParseProgram(absl::StrCat(R"(
      tiles 1 io_tiles=1
      %b0 = host f32[2]
      %b1 = temporary f32[2] first_tile=1 addresses=[0]
      %b2 = activation f32[2] addresses=[0]
      %b3 = temporary f32[2] first_tile=1 addresses=[8]
      %b4 = host f32[2]
      inputs [%b0] outputs [%b4] )",
                                                  steps)));
  Target target = LoadTarget("mk2").value();
  target.set_tiles(2);
  ThreadPool pool(1);
  ABSL_ASSIGN_OR_RETURN(const auto chip, Simulator::Load(program, target, pool,
                                                         /*checked=*/true));
  const Tensor input = Tensor::FromDoubles({DType::kF32, {2}}, {1, 2});
  ABSL_RETURN_IF_ERROR(chip->Run({input}).status());
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, chip->Run({input}));
  return outputs[0];
}

TEST(CheckerTest, TransfersMayBeAwaitedByTheNextRun) {
  EXPECT_EQ(RunChecked(R"(
      step awaits=2
      step %b2 = exchange(%b1) %b2 = map(%b2) expr={neg($0:f32)}
      step in_background=true %b1 = exchange(%b0)
      step awaits=5
      step %b3 = exchange(%b2)
      step in_background=true %b4 = exchange(%b3))")
                .value(),
            Tensor::FromDoubles({DType::kF32, {2}}, {-1, -2}));
}

TEST(CheckerTest, TrapsAReadBeforeTheWait) {
  EXPECT_ERROR(RunChecked(R"(
      step in_background=true %b1 = exchange(%b0)
      step %b2 = exchange(%b1)
      step awaits=0)"),
               "step 1 uses buffer 1 of \"\" before the wait for the transfer "
               "of step 0");
}

TEST(CheckerTest, TrapsAWriteBeforeTheSendHasEnded) {
  EXPECT_ERROR(RunChecked(R"(
      step %b2 = exchange(%b0)
      step %b3 = exchange(%b2)
      step in_background=true %b4 = exchange(%b3)
      step %b3 = exchange(%b2)
      step awaits=2)"),
               "step 3 overwrites buffer 3");
}

TEST(CheckerTest, TrapsAWriteBeforeTheLastRunsSendHasEnded) {
  EXPECT_ERROR(RunChecked(R"(
      step %b2 = exchange(%b0)
      step %b3 = exchange(%b2)
      step awaits=3
      step in_background=true %b4 = exchange(%b3))"),
               "step 1 overwrites buffer 3");
}

TEST(CheckerTest, LoadingRefusesOverlapThatTheChipCannotDo) {
  EXPECT_ERROR(
      RunChecked("step in_background=true %b2 = exchange(%b0) step awaits=0"),
      "this target can't run it in the background");
  EXPECT_ERROR(RunChecked("step in_background=true %b1 = exchange(%b0)"),
               "step 0 is awaited 0 times");
  EXPECT_ERROR(RunChecked("step awaits=9"), "outside its basic block");
}

}  // namespace
}  // namespace tilewright
