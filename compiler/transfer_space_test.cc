#include "compiler/transfer_space.h"

#include "support/testing.h"

namespace tilewright {
namespace {

// A million cycles of compute, and an input of so many floats.
TransferSpace SpaceFor(std::string_view preset, int64_t floats,
                       bool is_allowed = true) {
  const Target target = LoadTarget(preset).value();
  const TensorType type{DType::kF32, {floats}};
  const double cycles =
      MachineModel(target).HostCycles(static_cast<double>(type.bytes()));
  return ChooseSpace(target, {.compute = 1e6, .host = {{type, 1, cycles}}},
                     0.02, [&](TransferSpace) { return is_allowed; });
}

TEST(TransferSpaceTest, AShortTransferIsNotWorthAnyTiles) {
  EXPECT_EQ(SpaceFor("mk2", 50'000), TransferSpace());
}

TEST(TransferSpaceTest, ALongOneGetsTilesEnoughToHoldIt) {
  EXPECT_EQ(SpaceFor("mk2", 500'000).io_tiles, 32);
  EXPECT_GE(SpaceFor("mk2", 6'000'000).io_tiles, 64);
  EXPECT_EQ(SpaceFor("mk2", 500'000, /*is_allowed=*/false), TransferSpace());
}

TEST(TransferSpaceTest, DmaNeedsMemoryButNoTiles) {
  EXPECT_EQ(SpaceFor("tiny", 800'000), (TransferSpace{0, 800'000 * 4 / 16}));
}

}  // namespace
}  // namespace tilewright
