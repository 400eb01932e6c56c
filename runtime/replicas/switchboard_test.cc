#include "runtime/replicas/switchboard.h"

#include <array>
#include <thread>
#include <vector>

#include "gtest/gtest.h"

namespace tilewright {
namespace {

constexpr int kReplicas = 3;
using Slices = std::array<std::byte, kReplicas>;

std::byte Mark(int stage, int round, int from, int to) {
  return static_cast<std::byte>(((round * 2 + stage) * 3 + from) * 3 + to);
}

TEST(SwitchboardTest, StagesExchangeAtOnceAndApart) {
  Hosts alone;
  Switchboard board(alone, kReplicas);
  auto run = [&](int stage, int replica) {
    for (int round = 0; round < 200; ++round) {
      Slices sent;
      Slices expected;
      for (int other = 0; other < kReplicas; ++other) {
        sent[other] = Mark(stage, round, replica, other);
        expected[other] = Mark(stage, round, other, replica);
      }
      Slices received{};
      EXPECT_TRUE(board.fabric(replica)
                      .AllToAll(stage, sent, absl::MakeSpan(received))
                      .ok());
      EXPECT_EQ(received, expected);
    }
  };
  std::vector<std::jthread> threads;
  for (int i = 0; i < 2 * kReplicas; ++i)
    threads.emplace_back(run, i / kReplicas, i % kReplicas);
}

TEST(SwitchboardTest, AbortReleasesThoseThatWait) {
  Hosts alone;
  Switchboard board(alone, kReplicas);
  auto run = [&](int replica) {
    Slices received{};
    EXPECT_TRUE(absl::IsAborted(
        board.fabric(replica).AllToAll(0, Slices{}, absl::MakeSpan(received))));
  };
  const std::jthread first(run, 0);
  const std::jthread second(run, 1);
  board.Abort();
  run(2);
}

}  // namespace
}  // namespace tilewright
