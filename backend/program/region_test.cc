#include "backend/program/region.h"

#include <map>
#include <random>

#include "support/testing.h"

namespace tilewright {
namespace {

// From each destination offset to its coordinates.
using Elements = std::map<int64_t, Dims>;

void AddElements(const Region& region, Elements& elements) {
  Dims counts;
  for (const Region::Sweep& sweep : region.sweeps)
    counts.push_back(sweep.count);
  Dims index(counts.size());
  for (bool more = true; more; more = NextIndex(counts, index)) {
    Dims at = region.origin;
    int64_t to = region.to;
    for (size_t i = 0; i < index.size(); ++i) {
      at[region.sweeps[i].axis] += index[i] * region.sweeps[i].step;
      to += index[i] * region.sweeps[i].to;
    }
    EXPECT_TRUE(elements.emplace(to, at).second) << "emitted twice: " << to;
  }
}

TEST(RegionTest, ClipAndUnflattenAgreeWithEachElement) {
  std::mt19937 random(1);
  auto below = [&](int64_t n) { return static_cast<int64_t>(random() % n); };
  for (int round = 0; round < 400; ++round) {
    Region region{{below(20), 0}};
    for (int64_t to = 1, i = below(4); i > 0; --i, to *= 12) {
      region.sweeps.push_back({2 + below(10), 0, 1 + below(15), to});
    }
    Elements all;
    AddElements(region, all);

    const int64_t begin = below(60);
    const int64_t end = begin + below(60);
    Elements expected = all;
    std::erase_if(expected, [&](auto& e) {
      return e.second[0] < begin || e.second[0] >= end;
    });
    Elements found;
    Clip(region, 0, begin, end,
         [&](const Region& part) { AddElements(part, found); });
    ASSERT_EQ(found, expected);

    const int64_t size = 1 + below(12);
    for (auto& [to, at] : all) at = {at[0] / size, at[0] % size};
    found.clear();
    Unflatten(region, 0, size, 1,
              [&](const Region& part) { AddElements(part, found); });
    ASSERT_EQ(found, all);
  }
}

TEST(RegionTest, ALongRunUnflattensToAHeadABodyAndATail) {
  int pieces = 0;
  Unflatten({{3, 0}, 0, {{1000000, 0, 1, 1}}}, 0, 10, 1,
            [&](const Region&) { ++pieces; });
  EXPECT_EQ(pieces, 3);
}

}  // namespace
}  // namespace tilewright
