// Which weights the loss can teach anything.

#pragma once

#include <vector>

#include "absl/types/span.h"
#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

// For each of the input values `weights`, whether `prediction` depends on it.
// One whose every way there passes through integers is an error that names the
// node.
absl::StatusOr<std::vector<bool>> FindReached(
    const Graph& graph, ValueId prediction, absl::Span<const ValueId> weights);

}  // namespace tilewright
