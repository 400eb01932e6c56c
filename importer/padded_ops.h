// Computes with the padded tensors of importer/padding.h. Most ops just work on
// the padding too. Sums, means and maxima leave it out, so a loss over x[mask]
// and its gradient are exact, and one program serves every mask.

#pragma once

#include <cstdint>

#include "importer/frame.h"

namespace tilewright::importer {

// The slices of `x` along `axis` where the bool vector `mask` holds, padded.
Value PickPadded(Frame& frame, Value x, int64_t axis, Value mask);

// Copies the ops of one node into `frame`, and follows the padding of `inputs`.
// It refuses an op in which the padding could change a real element.
Values InlineOnPadded(Frame& frame, const Graph& graph, const Values& inputs);

absl::Status CannotFollowPadding();

}  // namespace tilewright::importer
