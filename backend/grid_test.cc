#include "backend/grid.h"

#include "backend/target.h"
#include "support/testing.h"

namespace tilewright {
namespace {

using Positions = std::vector<int64_t>;

TEST(GridTest, PresetsLieAsOnTheirChips) {
  const Grid wormhole(LoadTarget("n150").value());
  EXPECT_EQ(std::pair(wormhole.width, wormhole.height), std::pair(10L, 12L));
  EXPECT_EQ(wormhole.tile_xs, (Positions{1, 2, 3, 4, 6, 7, 8, 9}));
  EXPECT_EQ(wormhole.tile_ys, (Positions{1, 2, 3, 4, 5, 7, 8, 9}));
  EXPECT_EQ(wormhole.RouterAt(wormhole.PlaceOf(12)), 26);
  const Grid blackhole(LoadTarget("p150").value());
  EXPECT_EQ(std::pair(blackhole.width, blackhole.height), std::pair(17L, 12L));
  EXPECT_EQ(blackhole.columns(), 13);
}

TEST(GridTest, TheGridFollowsTheTiles) {
  const Target n150 = LoadTarget("n150").value();
  EXPECT_EQ(Grid(WithField(n150, "tiles", "128").value()).width, 16 + 2);
  EXPECT_EQ(Grid(WithField(n150, "tiles", "1").value()).height, 12);
  EXPECT_EQ(NearlySquareColumns(32), 8);
  EXPECT_EQ(NearlySquareColumns(97), 10);
}

TEST(GridTest, UnlistedChannelsLieAlongBothEdges) {
  const Grid grid(ParseTarget(R"(
      tiles: 64 tile_bytes: 65536 clock_hz: 1e9
      network { kind: "mesh" } memory { channel_count: 4 })")
                      .value());
  Positions routers;
  for (const Place place : grid.channels)
    routers.push_back(grid.RouterAt(place));
  EXPECT_EQ(routers, (Positions{8, 31, 40, 63}));
}

}  // namespace
}  // namespace tilewright
