// What the compiler takes: a graph, whose inputs have roles (ir/roles.h) and
// whose constants are parameters (ir/parameter.h).

#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/graph.h"  // IWYU pragma: export

namespace tilewright {

// The largest magnitude that sample data gave each operand of a conv or matmul,
// by its node's name and its position among the operands of all that node's.
using Peaks = std::map<std::pair<std::string, size_t>, double>;

struct Module {
  Graph graph;
  // Whether it is one segment of several, which takes only the chips that it
  // can use.
  bool is_segment = false;
  Peaks peaks;
};

// The values of a graph's constants in order, with those of its bodies.
std::vector<Parameter> ParametersOf(const Graph& graph);

}  // namespace tilewright
