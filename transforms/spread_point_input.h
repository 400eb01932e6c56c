// Rewrites a conv that expands one input element into many outputs along an
// axis, such as the gradient of a conv whose kernel covers its whole input.
// Each output there uses one kernel tap, so the taps become output channels and
// nothing is multiplied by padding.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> SpreadPointInput(const Graph& graph);

}  // namespace tilewright
