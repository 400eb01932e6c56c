#include "runtime/training/learning_rate.h"

#include "support/testing.h"

namespace tilewright {
namespace {

// python/tests/cli_train_test.py compares the shares with PyTorch's.
TEST(LearningRate, RefusesAScheduleThatMakesNoSense) {
  for (const char* text : {"", "cosine:2", "cosine:nan", "linear:0:0", "step",
                           "step:0:0.5", "step:3:-1", "constant:1", "poly"}) {
    RateSchedule schedule;
    EXPECT_ERROR(ParseDecay(text, schedule), "expected constant");
  }
}

TEST(LearningRate, ScalesEveryRateAndNothingElse) {
  const auto scaled = WithScaledRates(
      {"sgd", {{"lr", 2}, {"momentum", 0.5}, {"lr", 4, false, "w"}}}, 0.25);
  ASSERT_OK(scaled);
  EXPECT_EQ(scaled->settings,
            (std::vector<OptimizerSetting>{
                {"lr", 0.5}, {"momentum", 0.5}, {"lr", 1, false, "w"}}));
  EXPECT_ERROR(WithScaledRates({"sgd", {{"lr", 2, true}}}, 1), "constant");
  EXPECT_ERROR(WithScaledRates({"sgd"}, 1), "needs a learning rate");
}

}  // namespace
}  // namespace tilewright
