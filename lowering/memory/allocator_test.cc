#include "lowering/memory/allocator.h"

#include <random>

#include "support/testing.h"

namespace tilewright {
namespace {

using testing::ElementsAre;

std::vector<int64_t> PlaceOne(const Allocator& allocator,
                              const std::vector<int64_t>& bytes) {
  std::vector<Allocator::ByTile> all(bytes.size());
  for (size_t i = 0; i < bytes.size(); ++i) all[i].back() = bytes[i];
  std::vector<int64_t> addresses(bytes.size());
  allocator.Place(absl::MakeSpan(all));
  for (size_t i = 0; i < bytes.size(); ++i)
    addresses[i] = all[i].back() - bytes[i];
  return addresses;
}

TEST(AllocatorTest, AChainNeedsOnlyTwoBuffers) {
  const Allocator allocator(
      {{{0, 1}, 60}, {{1, 2}, 60}, {{2, 3}, 60}, {{3, 4}, 60}});
  EXPECT_THAT(PlaceOne(allocator, {60, 60, 60, 60}), ElementsAre(0, 64, 0, 64));
  EXPECT_THAT(PlaceOne(allocator, {0, 60, 0, 60}), ElementsAre(0, 0, 0, 0));
}

TEST(AllocatorTest, ASmallBufferFillsAHole) {
  const Allocator allocator(
      {{{0, 0}, 64}, {{0, 2}, 64}, {{1, 2}, 32}, {{1, 2}, 40}});
  EXPECT_THAT(PlaceOne(allocator, {64, 64, 32, 40}),
              ElementsAre(0, 64, 128, 0));
}

TEST(AllocatorTest, LiveBuffersNeverOverlap) {
  std::mt19937 random(1);
  auto below = [&](int64_t end) {
    return static_cast<int64_t>(random() % end);
  };
  std::vector<Allocator::Request> requests;
  std::vector<int64_t> bytes;
  for (int64_t i = 0; i < 300; ++i) {
    const int64_t first = below(50);
    requests.push_back({{first, first + below(8)}, 1 + below(100)});
    bytes.push_back(below(3) == 0 ? 0 : below(200));
  }
  const std::vector<int64_t> at = PlaceOne(Allocator(requests), bytes);
  for (size_t a = 0; a < at.size(); ++a) {
    for (size_t b = 0; b < at.size(); ++b) {
      if (a == b || !requests[a].lifetime.Contains(requests[b].lifetime.first))
        continue;
      ASSERT_TRUE(at[a] + bytes[a] <= at[b] || at[b] + bytes[b] <= at[a]);
    }
  }
}

}  // namespace
}  // namespace tilewright
