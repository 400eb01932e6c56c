// Applies an op to parameters without computing it: the host evaluator does
// that when the result is read.

#pragma once

#include <vector>

#include "ir/graph.h"

namespace tilewright {

// Returns one result of `op`, which belongs to `graph`.
Parameter Deferred(const Graph& graph, const Op& op, ValueId result,
                   std::vector<Parameter> operands);

}  // namespace tilewright
