// Rewrites a conv whose input is dilated, so that it doesn't multiply by the
// inserted zeros. Transposed convs and gradients of strided convs are such.
//
// Outputs a fixed period apart use the same kernel taps on real data. Each such
// phase is a conv with no input dilation, and views interleave the phases.
// Neighbouring phases that read the same elements share one conv, as extra
// output channels. A conv that would need too many pieces is left alone.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> SplitDilatedInput(const Graph& graph);

}  // namespace tilewright
