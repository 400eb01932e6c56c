// Dead code elimination: removes the ops that no output needs, and the unused
// operands, carried values and results of ifs and loops. Graph inputs stay.

#pragma once

#include "ir/graph.h"
#include "ir/rewriter.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> RemoveDead(const Graph& graph);

// Rewrites with `rule`, then removes dead ops, which would otherwise count as
// users in the next pass.
absl::StatusOr<Graph> RewriteAndRemoveDead(const Graph& graph,
                                           Rewriter::Rule rule);

}  // namespace tilewright
