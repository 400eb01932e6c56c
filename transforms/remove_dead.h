// Removes what no output needs: ops, and the operands, carried values and
// results of ifs and loops. The graph's inputs stay.

#pragma once

#include "ir/graph.h"
#include "ir/rewriter.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Graph> RemoveDead(const Graph& graph);

// For passes that leave ops unused. Those would count as users in the next
// pass.
absl::StatusOr<Graph> RewriteAndRemoveDead(const Graph& graph,
                                           Rewriter::Rule rule);

}  // namespace tilewright
