// Breaks the lowering of one graph into tasks, with their dependencies.

#pragma once

#include <cstdint>

#include "ir/graph.h"
#include "lowering/tasks/task_graph.h"

namespace tilewright {

// An input arrives just before its first use, and an output leaves as soon as
// it is made, so that neither holds memory for long. The body of an If or Loop
// streams nothing: its op supplies the inputs and takes the outputs.
//
// The first `carried` outputs replace the inputs at the same positions.
TaskGraph TasksOf(const Graph& graph, bool is_body, int64_t carried = 0);

// Whether receive or send ops use an input, which then stays in the host's
// memory.
bool StaysOnHost(const Graph& graph, ValueId input);

}  // namespace tilewright
