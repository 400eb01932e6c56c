// Turns a run of equal layers into one loop, so that they are planned, lowered
// and timed once. Each trip picks its own weights and caches, which are then in
// remote memory.
//
// A period may be several layers, as where every other one has a sliding
// window. An op in the loop is named after those that it stands for, as in
// "model.layers.*.mlp.up_proj".

#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace tilewright {

// It finds the layers by their attention, which must have been expanded.
absl::StatusOr<Graph> RollLayers(Graph graph);

}  // namespace tilewright
