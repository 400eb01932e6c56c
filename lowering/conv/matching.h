// Finds conv and matmul plans that use a tensor in its existing layout.

#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "backend/program/layout.h"
#include "lowering/conv/problem.h"

namespace tilewright {

// Splits `unsplit` so that the tensor at `port` has the layout `home`, if that
// is possible. Returns the plan and its first tile.
std::optional<std::pair<ConvPlan, int64_t>> MatchPlan(
    const ConvProblem& problem, ConvPlan unsplit, Port port,
    const Layout& home);

}  // namespace tilewright
