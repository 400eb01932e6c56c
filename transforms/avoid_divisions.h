// Turns two kinds of division into multiplications, which vector units do
// several times faster: that by a power of two, which stays exact, and that by
// the sum of a softmax, which lies between 1 and the length of its line.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> AvoidDivisions(const Graph& graph);

}  // namespace tilewright
