// Puts the ops of a graph and its bodies in an order that keeps few bytes live.

#pragma once

#include <cstdint>

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

// The first `carried` outputs overwrite as many inputs. Ops that use the links
// keep their order, which the other chips count on.
absl::StatusOr<Graph> ScheduleOps(const Graph& graph, int64_t carried);

}  // namespace tilewright
