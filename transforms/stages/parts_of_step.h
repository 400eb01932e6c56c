// Tells apart the ops of a graph that is to be cut into stages.

#pragma once

#include <cstdint>
#include <string_view>

#include "ir/graph.h"

namespace tilewright {

// The type and the nodes in the origins of a training step's two loops. They
// run on every stage, whereas a model's own loops belong to one. No ONNX op has
// this type.
inline constexpr std::string_view kStepLoop = "Training loop";
inline constexpr std::string_view kBatchLoop = "batches";
inline constexpr std::string_view kMicroBatchLoop = "micro-batches";

bool SpansStages(const Op& op);

enum class StepPart : uint8_t {
  // Cheap, and made only from inputs and constants, or a view. Each stage that
  // needs it makes its own.
  kFloating,
  kForward,
  kGradient,
  kUpdate,  // Anything else that needs a gradient.
};

IdVector<OpId, StepPart> PartsOfStep(const Graph& graph);

}  // namespace tilewright
