// Models that come without their weights, which can be estimated but not run:
// the external data is missing, or the weights are inputs.

#pragma once

#include "backend/profile.pb.h"
#include "runtime/feeds.h"

namespace tilewright {

// What an estimate is of.
struct Estimated {
  Model model;
  Options options;
  TensorMap feeds;
};

// Turns the inputs that `weight_inputs` names into weights of the model, and
// takes them out of the options and the feeds.
absl::StatusOr<Estimated> WithWeightInputs(Estimated given);

void WarnOfMissingWeights(const Model& model, Profile& profile);

// CheckOptions, and that the model has all of its weights.
absl::Status CheckCanRun(const Model& model, const Options& options);

}  // namespace tilewright
