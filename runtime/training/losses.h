// The losses, in IR, and the feeds that they add to a model's own.

#pragma once

#include <optional>
#include <string>

#include "ir/builder.h"
#include "runtime/training/training_options.h"

namespace tilewright {

// The model's tensor that the loss is computed from.
const std::string& PredictionOf(const Loss& loss);
// The name of the feed that it is compared with, if any.
std::optional<std::string> TruthOf(const Loss& loss);

// The type of one micro-batch of that feed. `fed` is its shape, where that is
// known, and may be refused.
absl::StatusOr<TensorType> TruthType(const Loss& loss,
                                     const TensorType& prediction,
                                     const std::optional<Dims>& fed);

// Gives a scalar. `truth` is of TruthType.
Value BuildLoss(const Loss& loss, Value prediction, std::optional<Value> truth);

// Checks every label of a step's feed, and gives them as i64.
absl::StatusOr<Tensor> CheckLabels(const CrossEntropy& loss,
                                   const TensorType& logits,
                                   const Dims& micro_batch,
                                   const Tensor& labels);

}  // namespace tilewright
