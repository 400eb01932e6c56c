#include "lowering/memory/allocator.h"

#include <random>

#include "support/testing.h"

namespace tilewright {
namespace {

using testing::ElementsAre;

TEST(AllocatorTest, AChainNeedsOnlyTwoBuffers) {
  const Allocator allocator({{0, 1}, {1, 2}, {2, 3}, {3, 4}});
  EXPECT_THAT(allocator.Place({{0, 60}, {1, 60}, {2, 60}, {3, 60}}),
              ElementsAre(0, 64, 0, 64));
  EXPECT_THAT(allocator.Place({{1, 60}, {3, 60}}), ElementsAre(0, 0));
}

TEST(AllocatorTest, ASmallBufferFillsAHole) {
  const Allocator allocator({{0, 0}, {0, 2}, {1, 2}, {1, 2}});
  EXPECT_THAT(allocator.Place({{0, 64}, {1, 64}, {2, 32}, {3, 40}}),
              ElementsAre(0, 64, 0, 128));
}

TEST(AllocatorTest, LiveBuffersNeverOverlap) {
  std::mt19937 random(1);
  std::vector<Lifetime> lives;
  std::vector<Allocator::Request> requests;
  for (int64_t i = 0; i < 300; ++i) {
    const auto first = static_cast<int64_t>(random() % 50);
    lives.push_back({first, first + static_cast<int64_t>(random() % 8)});
    requests.push_back({i, 1 + static_cast<int64_t>(random() % 100)});
  }
  const std::vector<int64_t> at = Allocator(lives).Place(requests);
  for (size_t a = 0; a < at.size(); ++a) {
    for (size_t b = 0; b < at.size(); ++b) {
      if (a == b || !lives[a].Contains(lives[b].first)) continue;
      ASSERT_TRUE(at[a] + requests[a].bytes <= at[b] ||
                  at[b] + requests[b].bytes <= at[a]);
    }
  }
}

}  // namespace
}  // namespace tilewright
