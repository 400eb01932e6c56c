// One training step as a graph: loops over batches and micro-batches around the
// forward pass, its gradients and the update.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/training/setup.h"

namespace tilewright {

// The types of one micro-batch.
struct StepShapes {
  std::map<std::string, TensorType> inputs;
  std::optional<Dims> truth;  // If unset, the shape that the loss expects.
  TW_FIELDS(StepShapes, inputs, truth)
};

struct StepGraph {
  // What each replica runs. Its inputs are the setup's device state, the
  // model's inputs by name, the loss's truth if it has one, and blank tensors
  // to fill with results. Its outputs are the new state, each micro-batch's
  // loss, and the setup's anchors. All but the state and sums have a leading
  // axis of slots, and stay in the host's memory.
  Graph graph;
  StepShapes shapes;  // With `truth` filled in.
  TensorType prediction;
  std::vector<TensorType> blanks;
  std::vector<Dims> anchor_shapes;  // As users get them.
};

absl::StatusOr<StepGraph> BuildStepGraph(const TrainingSetup& setup,
                                         StepShapes shapes);

}  // namespace tilewright
