// What blocks each vertex can work on.

#pragma once

#include "absl/types/span.h"
#include "backend/program/vertex.h"
#include "support/status.h"

namespace tilewright {

class Target;

// A vertex that passes stays within blocks of these types, none of them empty.
absl::Status CheckVertex(const Vertex& vertex, const Target& target,
                         absl::Span<const TensorType> inputs,
                         absl::Span<const TensorType> outputs);

}  // namespace tilewright
