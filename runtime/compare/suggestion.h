// Finds a few layers to keep wide, so that a model in low precision stays
// within an error.
#pragma once

#include "runtime/compare/comparison.pb.h"
#include "runtime/feeds.h"

namespace tilewright {

// It runs the model once for each layer, with only that layer narrow, to rank
// them. It then searches for the fewest of the worst that are enough. Every
// error in the answer is that of a run on the simulator.
absl::StatusOr<Comparison::Suggestion> SuggestWideLayers(const Model& model,
                                                         const Options& options,
                                                         const TensorMap& feeds,
                                                         double max_error);

// The options with those layers kept wide.
Options WithWideLayers(Options options,
                       absl::Span<const Comparison::Suggestion::Layer> layers);

}  // namespace tilewright
