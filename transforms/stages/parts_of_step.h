// Tells apart the ops of a graph that is to be cut into stages.

#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace tilewright {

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
