// Finds which weights the loss depends on, and so can be trained.

#pragma once

#include <vector>

#include "absl/types/span.h"
#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

// Returns whether `prediction` depends on each of the inputs `weights`. If one
// reaches it only through integers, that is an error that names the node.
absl::StatusOr<std::vector<bool>> FindReached(
    const Graph& graph, ValueId prediction, absl::Span<const ValueId> weights);

}  // namespace tilewright
