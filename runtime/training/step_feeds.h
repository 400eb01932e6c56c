// Converts the user's feeds to the inputs of a training step's graph, and the
// graph's outputs to the user's results.

#pragma once

#include <vector>

#include "compiler/training/step_graph.h"
#include "runtime/feeds.h"

namespace tilewright {

// Returns the types of one micro-batch. An input with no feed takes its type
// from the model and the options, unless `need_all` is set.
absl::StatusOr<StepShapes> ShapesOf(const TrainingSetup& setup,
                                    const Options& options,
                                    const TensorMap& feeds, bool need_all);

// Returns each replica's graph inputs, other than the state. The feeds must
// match the graph's shapes.
absl::StatusOr<std::vector<std::vector<Tensor>>> StepInputs(
    const TrainingSetup& setup, const StepGraph& step, const TensorMap& feeds);

// Merges the replicas' outputs into the losses, in the order of the feeds,
// followed by the anchors as users get them.
std::vector<Tensor> StepOutputs(const TrainingSetup& setup,
                                const StepGraph& step,
                                absl::Span<const std::vector<Tensor>> outputs);

}  // namespace tilewright
