// Searches the ways to split a conv, by branch and bound.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lowering/conv/forms.h"

namespace tilewright {

// The fastest plan whose temporaries fit `budget` bytes of a tile or, with
// none, one that comes close. After it come the fastest of each other form that
// is little slower, and so may win beside its neighbours. `only` is the one
// unsplit plan to start from.
std::vector<ConvPlan> PlanConv(
    const Target& target, const ConvProblem& problem, int64_t budget,
    const std::optional<ConvPlan>& only = std::nullopt);

// For each vertex that can run the problem, the plan that splits nothing.
std::vector<ConvPlan> UnsplitPlans(const Target& target,
                                   const Restated& restated);

// The two ways to number tiles: neighbours share their input, or their weights.
std::array<Dims, 2> TileOrders(const ConvProblem& problem);

}  // namespace tilewright
