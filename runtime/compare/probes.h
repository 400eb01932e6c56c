// Adds each layer's tensor to a fused graph's outputs, so that it can be
// compared. Adding outputs any earlier would block folding and fusion, and so
// show the values of a different program from the one that runs.

#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace tilewright {

struct ProbedLayer {
  Origin origin;
  std::vector<std::string> fused;
};

struct ProbedGraph {
  Graph graph;  // Its last outputs are one for each of the layers.
  std::vector<ProbedLayer> layers;
};

// `fused` is what FuseElementwise makes of `unfused`. A layer is a node that
// computes and stores f32, and its tensor is the last of those that it stores.
ProbedGraph AddProbes(const Graph& unfused, Graph fused);

}  // namespace tilewright
