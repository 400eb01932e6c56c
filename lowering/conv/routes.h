// Traces a tensor's layout through the ops that leave its elements on their
// tiles: views, and elementwise ops, which run where an operand is stored.

#pragma once

#include <vector>

#include "backend/program/program.h"
#include "ir/graph.h"

namespace tilewright {

// The path from `root`, whose layout is decided elsewhere, to a later tensor.
struct Route {
  ValueId root;
  std::vector<View> views;
  // Whether the blocks are preserved. If not, only the order of axes is.
  bool is_exact = true;
  // Whether the root is an input or a constant that could be laid out for the
  // end of the route.
  bool is_resident = false;
  bool is_remote = false;  // Whether it is only views of remote memory.
};

Route RouteTo(const Graph& graph, ValueId value);

// Returns the views between `value` and each elementwise op or reduction that
// reads it.
std::vector<std::vector<View>> RoutesToReaders(const Graph& graph,
                                               ValueId value);

// The routes from tensors that `value` is combined with element by element, as
// a gradient is with its weight, back to `value`.
std::vector<Route> RoutesFromPeers(const Graph& graph, ValueId value);

}  // namespace tilewright
