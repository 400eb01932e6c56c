// The planner: searches, by branch and bound, for the fastest way to split one
// conv or matmul over the tiles.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lowering/conv/forms.h"

namespace tilewright {

// Returns first the fastest plan whose temporaries fit `budget` bytes of a tile
// or, if none does, one that comes close. Then come the best plans of other
// forms that are nearly as fast, and may win once neighbouring layers are
// counted. `only` limits the search to splits of that unsplit plan.
std::vector<ConvPlan> PlanConv(
    const Target& target, const ConvProblem& problem, int64_t budget,
    const std::optional<ConvPlan>& only = std::nullopt);

// For each vertex that can run the problem, the plan that splits nothing.
std::vector<ConvPlan> UnsplitPlans(const Target& target,
                                   const Restated& restated);

// The two ways to number tiles: neighbours share their input, or their weights.
std::array<Dims, 2> TileOrders(const ConvProblem& problem);

}  // namespace tilewright
