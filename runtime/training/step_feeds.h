// Turns a step's feeds into the inputs of its graph, and its outputs into
// results.

#pragma once

#include <vector>

#include "runtime/feeds.h"
#include "runtime/training/step_graph.h"

namespace tilewright {

// The types of one micro-batch. Inputs with no feed take theirs from the model
// and the options, unless `need_all`.
absl::StatusOr<StepShapes> ShapesOf(const TrainingSetup& setup,
                                    const Options& options,
                                    const TensorMap& feeds, bool need_all);

// For each replica, all of the graph's inputs but the state. The feeds are of
// the graph's shapes.
absl::StatusOr<std::vector<std::vector<Tensor>>> StepInputs(
    const TrainingSetup& setup, const StepGraph& step, const TensorMap& feeds);

// From each replica's outputs, the losses in the order of the feeds, and then
// the anchors as users get them.
std::vector<Tensor> StepOutputs(const TrainingSetup& setup,
                                const StepGraph& step,
                                absl::Span<const std::vector<Tensor>> outputs);

}  // namespace tilewright
