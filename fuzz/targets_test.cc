// A quick, seeded stand-in for the fuzzers.

#include "fuzz/targets.h"

#include <random>

#include "support/testing.h"

namespace tilewright {
namespace {

TEST(FuzzTargetsTest, TakeTheirSeedsAndSurviveMutationsOfThem) {
  for (const FuzzTarget& target : FuzzTargets()) {
    SCOPED_TRACE(target.name);
    const std::vector<std::string> seeds = target.seeds();
    ASSERT_GE(seeds.size(), 2);
    for (const std::string& seed : seeds) EXPECT_OK(target.run(seed));
    std::mt19937 random(seeds.size());
    int refused = 0;
    for (int i = 0; i < 1500; ++i) {
      std::string bytes = seeds[i % seeds.size()];
      bytes[random() % bytes.size()] ^= static_cast<char>(1 << random() % 4);
      refused += target.run(bytes).ok() ? 0 : 1;
    }
    EXPECT_GT(refused, 0);
  }
}

}  // namespace
}  // namespace tilewright
