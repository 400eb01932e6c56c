// Adds view ops to a graph, simplifying each against its operands' producers:
//
// - A view that changes nothing is left out, and two of one kind merge.
// - A permute that moves only axes of size one is a reshape.
// - A broadcast moves outward, so that other views work on the small value.
// - A slice or a split of a concat takes from the parts.
// - A concat that undoes a split is left out.
// - A permute of a concat cancels the permutes of its parts.
//
// The work for one view is bounded, however long the chain of views before it.

#pragma once

#include <cstdint>

#include "ir/builder.h"

namespace tilewright {

// The most concat operands that the rules examine for one result.
inline constexpr int64_t kMaxConcatParts = 128;

// `view` is any op for which IsView holds.
Values AddView(const OpAttrs& view, const Values& operands);

Value AddReshape(Value x, const Dims& shape);

}  // namespace tilewright
