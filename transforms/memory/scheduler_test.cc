#include "transforms/memory/scheduler.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "support/testing.h"

namespace tilewright {
namespace {

bool IsValid(const ScheduleProblem& problem, const std::vector<int>& order) {
  std::vector<bool> done(problem.size());
  auto is_done = [&](int other) -> bool { return done[other]; };
  for (const int node : order) {
    if (done[node] || !std::ranges::all_of(problem[node].reads, is_done) ||
        !std::ranges::all_of(problem[node].after, is_done)) {
      return false;
    }
    done[node] = true;
  }
  return order.size() == problem.size();
}

ScheduleProblem RandomProblem(int nodes, std::mt19937& random) {
  ScheduleProblem problem(nodes);
  for (int i = 0; i < nodes; ++i) {
    problem[i].bytes = static_cast<int64_t>(random() % 100);
    for (int other = 0; other < i; ++other) {
      const auto draw = random() % (3 * nodes);
      if (draw < 6) problem[i].reads.push_back(other);
      if (draw == 6) problem[i].after.push_back(other);
    }
  }
  return problem;
}

TEST(SchedulerTest, EqualsExhaustiveSearchOnSmallGraphs) {
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    const ScheduleProblem problem = RandomProblem(3 + round % 5, random);
    std::vector<int> order(problem.size());
    std::iota(order.begin(), order.end(), 0);
    int64_t least = PeakOf(problem, order);
    while (std::ranges::next_permutation(order).found) {
      if (IsValid(problem, order))
        least = std::min(least, PeakOf(problem, order));
    }
    ASSERT_TRUE(IsValid(problem, Schedule(problem)));
    EXPECT_EQ(PeakOf(problem, Schedule(problem)), least) << round;
  }
}

TEST(SchedulerTest, LargeGraphsGetValidOrdersThatAreNoWorse) {
  std::mt19937 random(2);
  for (int round = 0; round < 30; ++round) {
    const ScheduleProblem problem = RandomProblem(200, random);
    std::vector<int> given(problem.size());
    std::iota(given.begin(), given.end(), 0);
    ASSERT_TRUE(IsValid(problem, Schedule(problem)));
    EXPECT_LE(PeakOf(problem, Schedule(problem)), PeakOf(problem, given));
  }
}

TEST(SchedulerTest, ABinarySplitAndMergePeaksAtItsDepthPlusTwo) {
  for (int depth = 1; depth <= 10; ++depth) {
    // Level by level, which is the worst order.
    ScheduleProblem problem = {{1}};
    for (int i = 1; i < (2 << depth) - 1; ++i)
      problem.push_back({1, {(i - 1) / 2}});
    for (int i = (1 << depth) - 1; i + 1 < std::ssize(problem); i += 2)
      problem.push_back({1, {i, i + 1}});
    EXPECT_EQ(PeakOf(problem, Schedule(problem)), depth + 2) << depth;
  }
}

}  // namespace
}  // namespace tilewright
