#include "compiler/ladder.h"

#include "support/testing.h"

namespace tilewright {
namespace {

constexpr int64_t kTile = 100'000;

TEST(LadderTest, ARoomLiesOnTheRungBelowIt) {
  for (int rung = 130; rung < 500; ++rung) {
    EXPECT_EQ(RungBelow(RoomOf(rung)), rung);
    EXPECT_EQ(RungBelow(RoomOf(rung) - 1), rung - 1);
  }
}

TEST(LadderTest, AMisfitTakesItsExcessOffTheRoom) {
  Ladder ladder({kTile});
  ladder.Add(RungBelow(80'000), {.peak = kTile + 20'000});
  EXPECT_NEAR(RoomOf(ladder.Promising().value_or(0)), 57'000, 3'000);
}

TEST(LadderTest, GivesUpOnTensorsThatNothingShrinks) {
  Ladder ladder({kTile});
  ladder.Add(RungBelow(80'000), {.peak = kTile + 40'000, .stuck_at = 85'000});
  EXPECT_EQ(ladder.Promising(), std::nullopt);
}

TEST(LadderTest, SpendsSpareMemoryOnlyWhereItsLackCostsMuch) {
  const int rung = RungBelow(50'000);
  Ladder ladder({kTile});
  ladder.Add(rung,
             {.fits = true, .period = 1, .peak = 70'000, .added_share = 0.01});
  EXPECT_EQ(ladder.Promising(), std::nullopt);
  ladder.Add(rung,
             {.fits = true, .period = 1, .peak = 70'000, .added_share = 0.5});
  EXPECT_NEAR(RoomOf(ladder.Promising().value_or(0)), 77'000, 4'000);
}

TEST(LadderTest, NeighboursEndWhereTheyAreSlower) {
  const int rung = RungBelow(50'000);
  Ladder ladder({kTile});
  ladder.Add(rung, {.fits = true, .period = 1, .peak = 70'000});
  while (const std::optional<int> next = ladder.Neighbour(1.1, 2))
    ladder.Add(*next, {.fits = true, .period = 2, .peak = 70'000});
  EXPECT_EQ(ladder.size(), 5);
}

}  // namespace
}  // namespace tilewright
