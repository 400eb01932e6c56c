// Orders work so that the most bytes live at once are few.

#pragma once

#include <cstdint>
#include <vector>

namespace tilewright {

// A node's result is live from when it runs until its last reader has run.
struct ScheduleNode {
  int64_t bytes = 0;
  // Both hold distinct earlier nodes, so the nodes' own order is a schedule.
  std::vector<int> reads;
  std::vector<int> after;  // It must follow these too.
};
using ScheduleProblem = std::vector<ScheduleNode>;

int64_t PeakOf(const ScheduleProblem& problem, const std::vector<int>& order);

// Problems of up to 20 nodes get the least peak, unless they are very wide.
// Others keep their own order, unless a greedy one is clearly better.
std::vector<int> Schedule(const ScheduleProblem& problem);

}  // namespace tilewright
