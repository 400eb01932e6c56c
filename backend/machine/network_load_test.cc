#include "backend/machine/network_load.h"

#include <random>

#include "support/testing.h"

namespace tilewright {
namespace {

// A byte takes a cycle, and 99 of them a hundred with their header.
Target FourByFour(std::string_view kind) {
  return ParseTarget(
             absl::StrCat(
                 "tiles: 16 tile_bytes: 65536 clock_hz: 1e9 "
                 "exchange_bytes_per_cycle: 1 memory { channel_count: 2 }"
                 "remote_bytes_per_second: 1e9 "
                 "network { blocking: 3 kind: '",
                 kind, "' }"))
      .value();
}

template <typename Message = Unicast>
NetworkLoad::Total Time(const Target& target,
                        const std::vector<Message>& messages) {
  const Grid grid(target);
  NetworkLoad load(target, grid);
  for (const Message& message : messages) load.Add(message);
  return std::move(load).Finish();
}

// As in "1,0> 2,0v": the routers that a busy link leaves, and which way.
std::string Links(const NetworkLoad::Total& total) {
  std::vector<std::string> busy;
  for (size_t i = 0; i < total.links.size(); ++i) {
    if (total.links[i] > 0.5)
      busy.push_back(absl::StrCat(i / 4 % 4, ",", i / 16,
                                  std::string_view("><v^").substr(i % 4, 1)));
  }
  return absl::StrJoin(busy, " ");
}

TEST(NetworkLoadTest, AMeshRoutesAlongTheRowFirst) {
  const auto total = Time(FourByFour("mesh"), {{{{2, 3}}, {{0, 2}}, 99}});
  EXPECT_EQ(Links(total), "0,3^ 1,3< 2,3<");
  EXPECT_EQ(total.cycles, 100);
  EXPECT_EQ(total.hops, 6);
}

TEST(NetworkLoadTest, ATorusTakesThePlaneWithFewerHops) {
  const Target torus = FourByFour("torus");
  EXPECT_EQ(Links(Time(torus, {{{{3, 3}}, {{0, 0}}, 99}})), "0,3v 3,3>");
  EXPECT_EQ(Links(Time(torus, {{{{0, 0}}, {{3, 3}}, 99}})), "0,0^ 0,3<");
  EXPECT_EQ(Time(torus, {{{{0, 0}}, {{1, 0}}, 99}}).hops, 4);
}

TEST(NetworkLoadTest, TheFullestLinkOrPortDecides) {
  const Target mesh = FourByFour("mesh");
  EXPECT_EQ(
      Time(mesh, {{{{0, 0}}, {{1, 0}}, 99}, {{{2, 0}}, {{3, 0}}, 99}}).cycles,
      100);
  EXPECT_EQ(
      Time(mesh, {{{{0, 0}}, {{2, 0}}, 99}, {{{1, 0}}, {{3, 0}}, 99}}).cycles,
      200);
  EXPECT_EQ(
      Time(mesh, {{{{0, 0}}, {{1, 0}}, 99}, {{{2, 0}}, {{1, 0}}, 99}}).cycles,
      200);
}

TEST(NetworkLoadTest, WritesToManyPlacesBlockEachOtherAndReadsDoNot) {
  Target mesh = FourByFour("mesh");
  std::vector<Unicast> messages;
  for (int64_t from = 0; from < 4; ++from) {
    for (int64_t to = 2; to < 4; ++to)
      messages.push_back({{{from, 0}}, {{0, to}}, 99});
  }
  // Ports carry 400 at most, the row 600 and the column 800. Each tile has two
  // places to write to, so half of the blocking applies.
  EXPECT_EQ(Time(mesh, messages).cycles, 400 + (400 + 200 + 3 * 400) / 2);
  for (Unicast& message : messages) message.is_read = true;
  EXPECT_EQ(Time(mesh, messages).cycles, 800);
}

TEST(NetworkLoadTest, AMulticastCrossesEachLinkOnce) {
  const auto total =
      Time<Multicast>(FourByFour("mesh"), {{{1, 0}, {0, 1}, {1, 2}, 4, 99}});
  EXPECT_EQ(Links(total), "0,0v 1,0< 1,0v 0,1v 1,1v");
  EXPECT_EQ(std::ranges::max(total.links), 100);
  // It reserves two hops there and back, and four tiles acknowledge it.
  EXPECT_EQ(total.cycles, 100 + 4 + 4);
}

TEST(NetworkLoadTest, AChannelHasItsShareOfTheBandwidth) {
  EXPECT_EQ(Time(FourByFour("mesh"), {{{{0, 1}, true}, {{1, 1}}, 99, 1, true}})
                .cycles,
            2 * 99);
}

TEST(NetworkLoadTest, LinksCarryEachMessageForItsHops) {
  std::mt19937 random(1);
  for (const bool is_torus : {false, true}) {
    std::vector<Unicast> messages;
    double expected = 0;
    for (int i = 0; i < 200; ++i) {
      auto place = [&] {
        return Place{static_cast<int64_t>(random() % 4),
                     static_cast<int64_t>(random() % 4)};
      };
      const Place from = place();
      const Place to = place();
      messages.push_back({{from}, {to}, 99});
      const int64_t dx = to.x - from.x;
      const int64_t dy = to.y - from.y;
      expected += 100.0 * static_cast<double>(
                              is_torus ? std::min((dx + 4) % 4 + (dy + 4) % 4,
                                                  (4 - dx) % 4 + (4 - dy) % 4)
                                       : std::abs(dx) + std::abs(dy));
    }
    EXPECT_EQ(
        absl::c_accumulate(
            Time(FourByFour(is_torus ? "torus" : "mesh"), messages).links, 0.0),
        expected);
  }
}

// Tenstorrent's measurements of single transfers, from tt-metal's latency
// table.
TEST(NetworkLoadTest, WormholesPublishedLatenciesAreMet) {
  const Target n150 = LoadTarget("n150").value();
  auto cycles = [&](Place to, double bytes) {
    const auto total = Time(n150, {{{{1, 1}}, {to}, bytes}});
    return total.cycles +
           static_cast<double>(MachineModel(n150).SetupCycles(total.hops));
  };
  EXPECT_NEAR(cycles({2, 2}, 1024), 334, 17);
  EXPECT_NEAR(cycles({1, 2}, 1024), 248, 12);
  EXPECT_NEAR(cycles({2, 2}, 65536), 2501, 125);
}

}  // namespace
}  // namespace tilewright
