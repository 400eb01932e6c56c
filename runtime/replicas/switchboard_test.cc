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
      EXPECT_TRUE(
          board.fabric(replica)
              .AllToAll(stage, {kReplicas}, sent, absl::MakeSpan(received))
              .ok());
      EXPECT_EQ(received, expected);
    }
  };
  std::vector<std::jthread> threads;
  for (int i = 0; i < 2 * kReplicas; ++i)
    threads.emplace_back(run, i / kReplicas, i % kReplicas);
}

TEST(SwitchboardTest, OneSliceGoesToEachPeerOfAGroup) {
  Hosts alone;
  Switchboard board(alone, 4);
  auto run = [&](int replica) {
    const std::array sent = {static_cast<std::byte>(replica)};
    std::array<std::byte, 2> received{};
    EXPECT_TRUE(board.fabric(replica)
                    .AllToAll(0, {.count = 2, .stride = 2}, sent,
                              absl::MakeSpan(received))
                    .ok());
    EXPECT_EQ(received, (std::array{static_cast<std::byte>(replica % 2),
                                    static_cast<std::byte>(replica % 2 + 2)}));
  };
  std::array<std::jthread, 4> threads;
  for (int i = 0; i < 4; ++i) threads[i] = std::jthread(run, i);
}

TEST(SwitchboardTest, AbortReleasesThoseThatWait) {
  Hosts alone;
  Switchboard board(alone, kReplicas);
  auto run = [&](int replica) {
    Slices received{};
    EXPECT_TRUE(absl::IsAborted(board.fabric(replica).AllToAll(
        0, {kReplicas}, Slices{}, absl::MakeSpan(received))));
  };
  const std::jthread first(run, 0);
  const std::jthread second(run, 1);
  board.Abort();
  run(2);
}

}  // namespace
}  // namespace tilewright
