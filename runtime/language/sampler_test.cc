#include "runtime/language/sampler.h"

#include <cmath>

#include "gmock/gmock.h"

namespace tilewright {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

// How often each of four tokens is drawn. Their probabilities are 0.1, 0.4, 0.2
// and 0.3.
std::vector<double> Shares(const GenerateOptions& options) {
  constexpr int kDraws = 20000;
  const std::vector<float> logits = {std::log(1.0F), std::log(4.0F),
                                     std::log(2.0F), std::log(3.0F)};
  Sampler sampler(options, 0, 0);
  std::vector<double> shares(logits.size());
  for (int i = 0; i < kDraws; ++i)
    shares[sampler.Choose(logits)] += 1.0 / kDraws;
  return shares;
}

auto Near(const std::vector<double>& shares) {
  return Pointwise(DoubleNear(0.015), shares);
}

TEST(SamplerTest, IsGreedyUnlessAskedToSample) {
  EXPECT_THAT(Shares({}), Near({0, 1, 0, 0}));
  EXPECT_THAT(Shares({.temperature = 0, .seed = 1}), Near({0, 1, 0, 0}));
  EXPECT_THAT(Shares({.seed = 1}), Near({0.1, 0.4, 0.2, 0.3}));
}

TEST(SamplerTest, HalfTheTemperatureSquaresTheOdds) {
  EXPECT_THAT(Shares({.temperature = 0.5}),
              Near({1.0 / 30, 16.0 / 30, 4.0 / 30, 9.0 / 30}));
}

TEST(SamplerTest, KeepsToTheLikeliest) {
  EXPECT_THAT(Shares({.top_k = 2}), Near({0, 4.0 / 7, 0, 3.0 / 7}));
  EXPECT_THAT(Shares({.top_p = 0.75}), Near({0, 4.0 / 9, 2.0 / 9, 3.0 / 9}));
  EXPECT_THAT(Shares({.top_k = 2, .top_p = 0.5}), Near({0, 1, 0, 0}));
}

}  // namespace
}  // namespace tilewright
