// Rough costs from a target, for choices that come before there is a program.

#pragma once

#include "backend/target.h"
#include "ir/graph.h"

namespace tilewright {

// About what a working op takes, its bodies included.
double RoughCycles(const Target& target, const Graph& graph, const Op& op);

// The cycles for which an op keeps the links between chips busy.
double RoughLinkCycles(const Target& target, const Graph& graph, const Op& op);

}  // namespace tilewright
