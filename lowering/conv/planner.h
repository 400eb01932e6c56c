// Searches the ways to split a conv, by branch and bound.

#pragma once

#include <cstdint>
#include <vector>

#include "lowering/conv/problem.h"

namespace tilewright {

// The fastest plan whose temporaries fit `budget` bytes of a tile or, with
// none, one that comes close. Serial splits are added only where memory needs
// them.
ConvPlan PlanConv(const Target& target, const ConvProblem& problem,
                  int64_t budget);

// For each method that can run the problem, the plan that splits nothing.
std::vector<ConvPlan> UnsplitPlans(const Target& target,
                                   const ConvProblem& problem);

}  // namespace tilewright
