#include "report/advice.h"

#include <string>

#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"

namespace tilewright {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> GainsOf(const std::string& text) {
  Profile profile;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &profile));
  std::vector<std::string> gains;
  for (const Advice& advice : Advise(profile))
    gains.push_back(advice.basis() + ": " + advice.gain());
  return gains;
}

TEST(AdviceTest, RanksByTheShareOfTimeAtStake) {
  EXPECT_THAT(GainsOf(R"(fits: true layers { op: "Softmax" cycles: 20 }
                         layers { op: "Conv" cycles: 80 macs: 1 utilisation: 0.5 })"),
              ElementsAre("bound: Up to 40.0% less time",
                          "bound: Up to 20.0% less time"));
}

TEST(AdviceTest, FindsAPipelinesBubbleAndImbalance) {
  EXPECT_THAT(GainsOf(R"(fits: true micro_batches: 3 cycles { total: 100 }
                         stages { cycles: 10 } stages { cycles: 30 })"),
              ElementsAre("bound: Up to 20.0% less time",
                          "bound: Up to 10.0% less time"));
}

TEST(AdviceTest, PutsRemediesFirstWhereTheModelDoesNotFit) {
  EXPECT_THAT(GainsOf(R"(remedies: "2 chips" memory {
                tile_bytes: 800 peak_tile_bytes: 1000
                constant_bytes: 900 activation_bytes: 100 })"),
              ElementsAre("checked: Fits", "bound: 1,000 bytes are enough"));
}

}  // namespace
}  // namespace tilewright
