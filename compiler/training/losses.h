// Builds the loss functions as IR, and describes the feed that each adds to the
// model's inputs: the ground truth (labels or targets).

#pragma once

#include <optional>
#include <string>

#include "compiler/training/training_options.h"
#include "ir/builder.h"

namespace tilewright {

// The model's tensor that the loss is computed from.
const std::string& PredictionOf(const Loss& loss);
// The name of the ground-truth feed, if the loss has one.
std::optional<std::string> TruthOf(const Loss& loss);

// Returns the type of one micro-batch of the ground truth. `fed` is the shape
// that the user gave, if known. An unsuitable one is an error.
absl::StatusOr<TensorType> TruthType(const Loss& loss,
                                     const TensorType& prediction,
                                     const std::optional<Dims>& fed);

// Returns the scalar loss. `truth` has the type that TruthType returns.
Value BuildLoss(const Loss& loss, Value prediction, std::optional<Value> truth);

// Checks every label of a step's feed, and gives them as i64.
absl::StatusOr<Tensor> CheckLabels(const CrossEntropy& loss,
                                   const TensorType& logits,
                                   const Dims& micro_batch,
                                   const Tensor& labels);

}  // namespace tilewright
