// Type and shape inference for every op.

#pragma once

#include <vector>

#include "absl/types/span.h"
#include "ir/ops.h"
#include "support/status.h"

namespace tilewright {

// Checks an op's attributes against its operands, and gives its results' types.
absl::StatusOr<std::vector<TensorType>> InferTypes(
    const OpAttrs& attrs, absl::Span<const TensorType> operands);

}  // namespace tilewright
