// Rewrites a conv whose input has one element along an axis and its output
// many, as the gradient of a conv as wide as its input has. Each output there
// meets one tap, so the taps become output channels and nothing multiplies
// padding.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> SpreadPointInput(const Graph& graph);

}  // namespace tilewright
