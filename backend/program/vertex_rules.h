// Checks the types and shapes of the blocks that a vertex is given.

#pragma once

#include "absl/types/span.h"
#include "backend/program/vertex.h"
#include "support/status.h"

namespace tilewright {

class Target;

// A vertex that passes never reads or writes outside blocks of these types. No
// block may be empty.
absl::Status CheckVertex(const Vertex& vertex, const Target& target,
                         absl::Span<const TensorType> inputs,
                         absl::Span<const TensorType> outputs);

}  // namespace tilewright
