// Finds an order for the nodes of a dependency graph that keeps peak memory
// low. It works on plain structs, and knows nothing of the IR.

#pragma once

#include <cstdint>
#include <vector>

namespace tilewright {

// A node's result is live from when it runs until its last reader has run.
struct ScheduleNode {
  int64_t bytes = 0;
  // Both lists hold indices of earlier nodes, without repeats, so the given
  // order is a valid schedule.
  std::vector<int> reads;
  std::vector<int> after;  // It must follow these too.
};
using ScheduleProblem = std::vector<ScheduleNode>;

// Returns the most bytes live at once when the nodes run in `order`.
int64_t PeakOf(const ScheduleProblem& problem, const std::vector<int>& order);

// Returns an order of the nodes. It is optimal for up to 20 nodes, unless they
// have very many valid orders. Other problems keep the given order, unless a
// greedy one is clearly better.
std::vector<int> Schedule(const ScheduleProblem& problem);

}  // namespace tilewright
