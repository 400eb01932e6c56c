#include "compiler/fit.h"

#include "compiler/testing.h"
#include "support/testing.h"

namespace tilewright {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

// The weights are 2 MiB, or 128 KiB a tile.
Profile Fit(const Options& options, int64_t rows = 16) {
  ThreadPool pool(1);
  const Graph graph = ChainOfMatmuls(rows, Dims(9, 256));
  return LowerGraph(graph, options, {}, pool).value()->ProfileOf();
}

TEST(FitTest, LeavesAloneWhatFits) {
  const Profile profile = Fit(ChipOf(512));
  EXPECT_TRUE(profile.fits());
  EXPECT_THAT(profile.decisions(), IsEmpty());
  EXPECT_EQ(profile.cycles().remote(), 0);
}

TEST(FitTest, StreamsMoreWeightsAsTheTilesShrink) {
  int64_t streamed = 0;
  for (const int64_t kib : {128, 96, 64}) {
    const Profile profile = Fit(ChipOf(kib));
    EXPECT_TRUE(profile.fits()) << kib;
    EXPECT_THAT(profile.decisions(), Contains(HasSubstr("Streamed")));
    EXPECT_GT(profile.memory().remote_bytes(), streamed);
    streamed = profile.memory().remote_bytes();
    // All that the tiles can't hold, at the least.
    EXPECT_GE(streamed, (128 - kib) * 16 * 1024);
  }
}

TEST(FitTest, NotFittingIsNoError) {
  Options on_chip = ChipOf(96);
  on_chip.memory = MemoryMode::kOnChip;
  Options no_remote = ChipOf(96);
  no_remote.target.set_remote_bytes(0);
  for (const Options& options : {on_chip, no_remote}) {
    const Profile profile = Fit(options);
    EXPECT_FALSE(profile.fits());
    EXPECT_GT(profile.memory().peak_tile_bytes(), 128 << 10);
    EXPECT_EQ(profile.memory().remote_bytes(), 0);
  }
}

TEST(FitTest, RunsAMatmulInStepsWhereItsTemporariesHaveNoRoom) {
  Options options = ChipOf(512);
  const Profile roomy = Fit(options, 256);
  options.planning.temporary_bytes = 32 << 10;
  const Profile lean = Fit(options, 256);
  EXPECT_THAT(lean.decisions(), Contains(HasSubstr("in several steps")));
  EXPECT_LT(lean.memory().peak_tile_bytes(), roomy.memory().peak_tile_bytes());
  EXPECT_EQ(lean.macs(), roomy.macs());
}

}  // namespace
}  // namespace tilewright
