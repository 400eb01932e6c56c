// How much of a tile one op may take for its temporaries.

#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace tilewright {

class Target;

// What is left when the constants, the first `state` inputs and the most
// activations that are ever live are spread evenly, less a margin, since they
// never quite are.
int64_t TemporaryBudget(const Graph& graph, const Target& target,
                        int64_t state);

}  // namespace tilewright
