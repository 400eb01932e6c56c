#include "lowering/memory/residents.h"

#include "support/testing.h"

namespace tilewright {
namespace {

TEST(ResidentsTest, EqualWishesStayTogetherUntilTheirTilesFillUp) {
  Residents residents(/*tiles=*/50, /*tile_bytes=*/16000);
  std::vector<int> blocks(50);
  for (int i = 0; i < 500; ++i) {
    const int64_t tile =
        residents.Place(Layout::Whole({25}), DType::kF32).replicas[0];
    if (i < 10) EXPECT_EQ(tile, 0);
    ++blocks[tile];
  }
  // Ten is the even share, and as many more make up the slack.
  EXPECT_LE(std::ranges::max(blocks), 20);
}

}  // namespace
}  // namespace tilewright
