// A conv plan as one line that users can read, edit and pin:
//
//   matrix flatten out=8/8 batch=46x2 in=4/16
//
// The vertex comes first, then any of `expand=AXES`, `flatten`, `swap` and
// `merge=GROUPS`. Each split is DIMENSION=TILES[xSTEPS][/GRAIN], starting with
// the one along which neighbouring tiles differ. `auto` in place of the splits
// leaves them to the planner.

#pragma once

#include <string>
#include <string_view>

#include "lowering/conv/problem.h"
#include "support/status.h"

namespace tilewright {

std::string PlanToString(const ConvProblem& problem, const ConvPlan& plan);

// An error says why the plan can't run the problem on the target.
absl::StatusOr<ConvPlan> ParsePlan(const Target& target,
                                   const ConvProblem& problem,
                                   std::string_view text, int64_t budget);

}  // namespace tilewright
