// Fuses each Unpack into the convs and matmuls that multiply its result. They
// then fetch the codes, and each vertex unpacks only its own block.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace tilewright {

absl::StatusOr<Graph> FuseUnpacking(const Graph& graph);

}  // namespace tilewright
