#include "transforms/memory/hide_latency.h"

#include "support/testing.h"

namespace tilewright {
namespace {

// A chain of 0, 1, 2 and 3. Node 4 sends the result of 0, and 5 reads that.
std::vector<int> OrderWithTransferOf(double cycles) {
  const ScheduleProblem problem = {{},
                                   {.reads = {0}},
                                   {.reads = {1}},
                                   {.reads = {2}},
                                   {.reads = {0}},
                                   {.reads = {4}}};
  return HideLatency(problem, {{10}, {10}, {10}, {10}, {1, cycles}, {1}},
                     {false, false, false, false, true, true});
}

TEST(HideLatencyTest, OtherWorkRunsUntilATransferHasEnded) {
  EXPECT_EQ(OrderWithTransferOf(5), (std::vector{0, 4, 1, 5, 2, 3}));
  EXPECT_EQ(OrderWithTransferOf(15), (std::vector{0, 4, 1, 2, 5, 3}));
  EXPECT_EQ(OrderWithTransferOf(500), (std::vector{0, 4, 1, 2, 3, 5}));
}

}  // namespace
}  // namespace tilewright
