// What makes one row of a sweep better than another, and which rows are within
// a budget.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "runtime/sweep/sweep_result.pb.h"

namespace tilewright {

// A column is a number of SweepResult::Row, such as "area_mm2" or "seconds".
// More is better in a rate and in utilisation, and less in the others.
struct SweepGoals {
  std::map<std::string, double> limits;  // The worst value that is allowed.
  // By default, the latency, the throughput and the tiles' memory.
  std::vector<std::string> pareto;
};

// Checks the goals, and writes them into a result.
absl::Status StateGoals(const SweepGoals& goals, SweepResult& result);

// Sets each row's `over_limits` and `pareto`, by the result's goals. If
// `by_first_axis`, only rows with one value on that axis compete.
void JudgeRows(bool by_first_axis, SweepResult& result);

}  // namespace tilewright
