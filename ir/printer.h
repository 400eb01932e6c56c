// Writes a graph as text, which ir/parser.h reads back:
//
//   %0 = input() name="x" type=f32[2,3] : f32[2,3]
//   %1 = map(%0) expr={max($0:f32, 0:f32)} : f32[2,3] from "relu1" "Relu"
//   return "y" %1
//
// Attributes at their defaults are left out. In an expression, a value used
// twice is named first, as in {t1 = neg($0:f32); mul(t1, t1)}.

#pragma once

#include <cstdint>
#include <string>

#include "ir/graph.h"

namespace tilewright {

// Constants of more than `max_elements` show "...", which can't be read back.
std::string ToText(const Graph& graph, int64_t max_elements = kMaxElements);

}  // namespace tilewright
