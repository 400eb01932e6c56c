#include "transforms/stages/balance.h"

#include "support/testing.h"

namespace tilewright {
namespace {

using testing::ElementsAre;

std::vector<StageModel> Alike(size_t count, const StageModel& model = {}) {
  std::vector stages(count, model);
  return stages;
}

TEST(BalanceTest, GivesASlowStageLess) {
  const std::vector<LayerLoad> layers(8, {"", 1});
  EXPECT_THAT(Balance(layers, {{.slowdown = 3}, {}}), ElementsAre(0, 2));
}

TEST(BalanceTest, EvensOutTheCycles) {
  const std::vector<LayerLoad> layers = {{"", 6}, {"", 1}, {"", 2},
                                         {"", 3}, {"", 3}, {"", 3}};
  EXPECT_THAT(Balance(layers, Alike(3)), ElementsAre(0, 1, 4));
  EXPECT_THAT(Balance(layers, Alike(6)), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST(BalanceTest, MovesACutForMemory) {
  const std::vector<LayerLoad> layers = {
      {"", 1, 10}, {"", 1, 10}, {"", 1, 0}, {"", 1, 0}};
  EXPECT_THAT(Balance(layers, Alike(2, {20, 5})), ElementsAre(0, 2));
  EXPECT_THAT(Balance(layers, Alike(2, {10, 5})), ElementsAre(0, 1));
}

TEST(BalanceTest, AvoidsCutsThatSendMuch) {
  std::vector<LayerLoad> layers(4000, {"", 1, 0, 1000});
  layers[2100].crossing_bytes = 0;
  EXPECT_THAT(Balance(layers, Alike(2, {.cycles_per_crossing_byte = 1})),
              ElementsAre(0, 2100));
}

}  // namespace
}  // namespace tilewright
