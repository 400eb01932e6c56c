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
  EXPECT_THAT(GainsOf(R"(fits: true utilisation: 0.1 cycles {
                total: 100 compute: 27 exchange: 30 host: 43 remote: 3 })"),
              ElementsAre("bound: Up to 40.0% less time",
                          "bound: Up to 15.0% less time",
                          "estimate: About 5.0% less time"));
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
              ElementsAre("checked: Fits", "estimate: Frees about 450 B",
                          "bound: 1,000 bytes are enough"));
}

}  // namespace
}  // namespace tilewright
