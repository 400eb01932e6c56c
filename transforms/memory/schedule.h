// Memory-aware scheduling: reorders the ops of a graph and its bodies to lower
// the peak of live bytes.

#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "ir/graph.h"
#include "support/status.h"
#include "transforms/memory/hide_latency.h"

namespace tilewright {

// The first `carried` outputs overwrite the first `carried` inputs. Ops that
// send or receive between stages keep their order, which the other chips count
// on.
absl::StatusOr<Graph> ScheduleOps(const Graph& graph, int64_t carried);

// Reorders a scheduled graph so that each all-to-all starts once its operand
// exists, such as in the middle of the backward pass, and is read once it ends.
absl::StatusOr<Graph> OverlapCollectives(
    const Graph& graph, int64_t carried,
    absl::FunctionRef<Durations(const Graph&, const Op&)> durations_of);

}  // namespace tilewright
