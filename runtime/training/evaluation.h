// The result of TrainingSession::Evaluate.

#pragma once

#include <optional>

#include "runtime/feeds.h"

namespace tilewright {

struct Evaluation {
  TensorMap outputs;  // All of the model's.
  // Set if the loss is of an output, and the feeds have its labels or targets.
  std::optional<double> loss;
};

}  // namespace tilewright
