// Computes at compile time what depends only on constants, unless the result
// would take more memory than the constants it comes from. So broadcasts,
// iotas, pads and the widening of quantised weights stay, and so do views of
// large constants, which are free on the device. A weight or a table that is a
// broadcast is stored in full, as the real one that it stands for would be.
//
// Also inlines an if whose condition is constant, drops a loop that never runs,
// and moves small constants into the bodies that use them. An op that fails is
// left to fail if it is ever run.

#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> FoldConstants(const Graph& graph);

}  // namespace tilewright
