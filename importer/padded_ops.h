// Computes with the padded tensors of importer/padding.h. Most ops just work on
// the padding too. Sums, means and maxima leave it out, so a loss over x[mask]
// and its gradient are exact, and one program serves every mask.

#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "importer/frame.h"
#include "importer/item.h"
#include "importer/source.h"

namespace tilewright::importer {

// The slices of `x` along `axis` where the bool vector `mask` holds, padded.
Value PickPadded(Frame& frame, Value x, int64_t axis, Value mask);

// Imports a node into a frame, given the items that it reads there.
using ImportNode = absl::FunctionRef<Items(Frame&, const Items&)>;

// Imports a node that reads a padded or counted tensor. It refuses a node in
// which the padding could change a real element.
Items ImportOnPadded(const SourceNode& node, Frame& frame, Items reads,
                     ImportNode import);

}  // namespace tilewright::importer
