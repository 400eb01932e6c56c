#include "ir/tiling.h"

#include "support/testing.h"

namespace tilewright {
namespace {

TEST(Tiling, TakesAPinwheelThatNoCutSeparates) {
  EXPECT_OK(Tiling::Create({3, 3}, {{{0, 0}, {1, 2}},
                                    {{0, 2}, {2, 1}},
                                    {{2, 1}, {1, 2}},
                                    {{1, 0}, {2, 1}},
                                    {{1, 1}, {1, 1}}}));
}

TEST(Tiling, RefusesOverlapsGapsAndStrays) {
  // The overlap and the gap are of one size, so a count would miss both.
  EXPECT_ERROR(Tiling::Create({4}, {{{1}, {2}}, {{0}, {2}}}), "overlap");
  EXPECT_ERROR(Tiling::Create({4}, {{{0}, {1}}, {{2}, {2}}}),
               "cover 3 of the 4");
  EXPECT_ERROR(Tiling::Create({4}, {{{1}, {4}}}), "outside [4]");
  EXPECT_ERROR(Tiling::Create({4}, {{{0, 0}, {4, 1}}}), "outside [4]");
}

TEST(Tiling, LaysPartsEndToEnd) {
  const Tiling tiling =
      Tiling::AlongAxis({Dims{2, 1, 5}, Dims{2, 0, 5}, Dims{2, 2, 5}}, 1)
          .value();
  EXPECT_EQ(tiling.shape(), (Dims{2, 3, 5}));
  EXPECT_EQ(tiling.windows().back(), (Box{{0, 1, 0}, {2, 2, 5}}));
  const Tiling permuted = tiling.Permuted(*Permutation::ComesFrom({1, 2, 0}));
  EXPECT_EQ(permuted.shape(), (Dims{3, 5, 2}));
  EXPECT_EQ(permuted.windows().back(), (Box{{1, 0, 0}, {2, 5, 2}}));
  EXPECT_ERROR(Tiling::AlongAxis({Dims{2, 1}, Dims{3, 1}}, 1),
               "differ outside axis 1");
}

}  // namespace
}  // namespace tilewright
