#include "compiler/stages.h"

#include "backend/timing/package_profile.h"
#include "compiler/testing.h"
#include "support/testing.h"

namespace tilewright {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

absl::StatusOr<Package> Cut(const Dims& widths, const Options& options,
                            bool is_part = false) {
  ThreadPool pool(1);
  return CompileStages(ChainOfMatmuls(64, widths), options, {}, pool, is_part);
}

Options Chips(int64_t count, int64_t tile_kib = 512) {
  Options options = ChipOf(tile_kib);
  options.chips = count;
  return options;
}

std::vector<std::string> FirstLayers(const absl::StatusOr<Package>& package) {
  std::vector<std::string> names;
  for (const PipelineStage& stage : package.value().stages)
    names.push_back(stage.first_layer);
  return names;
}

TEST(StagesTest, EvensOutTheWork) {
  EXPECT_THAT(FirstLayers(Cut(Dims(7, 256), Chips(3))),
              ElementsAre("layer0", "layer2", "layer4"));
  EXPECT_THAT(FirstLayers(Cut({2048, 128, 128, 128, 128}, Chips(2))),
              ElementsAre("layer0", "layer1"));
}

TEST(StagesTest, TheFirstStageTakesTheInputAndTheLastGivesTheOutput) {
  const Package package = Cut(Dims(5, 256), Chips(2)).value();
  EXPECT_THAT(package.stages[0].inputs, ElementsAre(0));
  EXPECT_THAT(package.stages[0].outputs, IsEmpty());
  EXPECT_THAT(package.stages[1].outputs, ElementsAre(0));
  const Profile profile = ProfileOf(package);
  EXPECT_EQ(profile.macs(), 4 * 64 * 256 * 256);
  EXPECT_GT(profile.cycles().chip_link(), 0);
}

TEST(StagesTest, TwoChipsHoldWhatOneCannot) {
  for (const int64_t chips : {1, 2}) {
    Options options = Chips(chips, 128);
    options.memory = MemoryMode::kOnChip;
    EXPECT_EQ(ProfileOf(Cut(Dims(9, 256), options).value()).fits(), chips == 2);
  }
}

TEST(StagesTest, TakesNamedCutsInOrder) {
  Options options = ChipOf(512);
  options.stages = {"layer1", "layer2"};
  EXPECT_THAT(FirstLayers(Cut(Dims(6, 64), options)),
              ElementsAre("layer0", "layer1", "layer2"));
  options.stages = {"layer2", "layer1"};
  EXPECT_ERROR(Cut(Dims(6, 64), options), "must come after \"layer2\"");
  options.stages = {"layer9"};
  EXPECT_ERROR(Cut(Dims(6, 64), options), "no such node");
}

TEST(StagesTest, OnlyASegmentMayLeaveChipsIdle) {
  EXPECT_ERROR(Cut(Dims(3, 64), Chips(3)), "3 stages need as many layers");
  EXPECT_EQ(FirstLayers(Cut(Dims(3, 64), Chips(3), /*is_part=*/true)).size(),
            2);
}

}  // namespace
}  // namespace tilewright
