// Memory-aware scheduling: reorders the ops of a graph and its bodies to lower
// the peak of live bytes.

#pragma once

#include <cstdint>

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

// The first `carried` outputs overwrite the first `carried` inputs. Ops that
// communicate between chips keep their order, which the other chips count on.
absl::StatusOr<Graph> ScheduleOps(const Graph& graph, int64_t carried);

}  // namespace tilewright
