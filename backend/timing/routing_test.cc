#include "backend/timing/routing.h"

#include "backend/program/program_text.h"
#include "support/testing.h"

namespace tilewright {
namespace {

// Routes 999 bytes to some tiles of a 4 x 4 mesh, where that takes 1,000
// cycles.
RoutedStep Route(std::string_view from, std::string_view replicas,
                 std::string_view network = "") {
  const Target target =
      ParseTarget(absl::StrCat("tiles: 16 tile_bytes: 65536 clock_hz: 1e9 "
                               "exchange_bytes_per_cycle: 1 "
                               "memory { channels { x: 0 y: 0 } } "
                               "network { kind: 'mesh' hop_cycles: 0 ",
                               network, "}"))
          .value();
  const Program program =
      ParseProgram(absl::StrCat("tiles 16\n%b0 = ", from,
                                "\n%b1 = temporary i8[999] replicas=", replicas,
                                "\nstep\n  %b1 = exchange(%b0)\n"))
          .value();
  return RouteStep(program, program.steps[0], target, Grid(target));
}

constexpr std::string_view kOnTile0 = "activation i8[999]";

TEST(RoutingTest, EachRectangleOfReceiversTakesOneMulticast) {
  EXPECT_EQ(Route(kOnTile0, "[5, 6, 9, 10]").cycles, 1004);
  EXPECT_EQ(Route(kOnTile0, "[1, 5, 9, 13]").cycles, 1004);
  EXPECT_EQ(Route(kOnTile0, "[2, 3, 4, 5]").cycles, 2004);
  EXPECT_EQ(Route(kOnTile0, "[5, 7, 13, 15]").cycles, 4000);
  EXPECT_EQ(Route(kOnTile0, "[5, 6, 9, 10]", "has_multicast: false").cycles,
            4000);
}

TEST(RoutingTest, OneTileReadsDramAndPassesItOn) {
  const RoutedStep alone = Route("remote i8[999]", "[5]");
  EXPECT_EQ(alone.cycles, 1000);
  EXPECT_FALSE(alone.passes_on);
  const RoutedStep shared = Route("remote i8[999]", "[1, 5, 9, 13]");
  EXPECT_EQ(shared.cycles, 2004);
  EXPECT_TRUE(shared.passes_on);
}

}  // namespace
}  // namespace tilewright
