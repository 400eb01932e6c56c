#include "backend/machine/topology.h"

#include <numeric>

#include "support/testing.h"

namespace tilewright {
namespace {

Topology Joined(std::string_view kind, int64_t chips) {
  return {WithField(LoadTarget("tiny").value(), "link_topology", kind).value(),
          chips};
}

LinkLoad EachToAll(std::string_view kind, int64_t chips, bool is_multicast) {
  std::vector<int64_t> all(chips);
  std::iota(all.begin(), all.end(), 0);
  std::vector<Flow> flows;
  flows.reserve(chips);
  for (const int64_t from : all) flows.push_back({from, all, is_multicast});
  return Joined(kind, chips).LoadOf(flows);
}

TEST(TopologyTest, ConsecutiveChipsAreNeighbours) {
  for (const char* kind : {"ring", "mesh", "torus", "switch"}) {
    for (int64_t chips = 2; chips < 20; ++chips) {
      for (int64_t from = 0; from + 1 < chips; ++from)
        EXPECT_EQ(Joined(kind, chips).LoadOf({{from, {from + 1}}}).hops, 1);
    }
  }
}

TEST(TopologyTest, AMessageTakesTheShortestWay) {
  EXPECT_EQ(Joined("ring", 8).LoadOf({{0, {6}}}).hops, 2);
  EXPECT_EQ(Joined("mesh", 16).LoadOf({{0, {7}}}).hops, 1);
  EXPECT_EQ(Joined("mesh", 16).LoadOf({{0, {12}}}).hops, 6);
  EXPECT_EQ(Joined("torus", 16).LoadOf({{0, {12}}}).hops, 2);
}

TEST(TopologyTest, TheTwoWaysOfALinkDoNotShare) {
  for (const char* kind : {"ring", "mesh", "switch"})
    EXPECT_EQ(EachToAll(kind, 2, false).most_messages, 1);
}

// Half of all messages cross the bisection, which has 4 links on a ring, and 8
// on a mesh of 4 by 4.
TEST(TopologyTest, AnAllToAllIsBoundByTheBisection) {
  EXPECT_EQ(EachToAll("ring", 16, false).most_messages, 16 * 16 / 2 / 4);
  EXPECT_EQ(EachToAll("mesh", 16, false).most_messages, 16 * 16 / 2 / 8);
  EXPECT_EQ(EachToAll("switch", 16, false).most_messages, 15);
}

TEST(TopologyTest, AMulticastCrossesALinkOnce) {
  EXPECT_EQ(EachToAll("ring", 15, true).most_messages, 7);
  EXPECT_EQ(EachToAll("switch", 15, true).most_messages, 14);
}

}  // namespace
}  // namespace tilewright
