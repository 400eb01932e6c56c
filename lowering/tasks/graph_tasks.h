// The tasks that lower one graph.

#pragma once

#include "ir/graph.h"
#include "lowering/tasks/task_graph.h"

namespace tilewright {

// Ops keep the graph's order. An input arrives just before its first use, and
// an output leaves as soon as it is made, so that neither holds memory for
// long. A body has no streams: its op supplies the inputs and takes the
// outputs.
TaskGraph TasksOf(const Graph& graph, bool is_body);

}  // namespace tilewright
