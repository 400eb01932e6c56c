// Adds views in their simplest form, given the ops that make their operands:
//
// - A view that changes nothing is left out, and two of one kind merge.
// - A permute that moves only axes of size one is a reshape.
// - A broadcast moves outward, so that other views work on the small value.
// - A slice or a split of a concat takes from the parts.
// - A concat that undoes a split is left out.
// - A permute of a concat cancels the permutes of its parts.
//
// The work for one view is bounded, whatever stands before it.

#pragma once

#include <cstdint>

#include "ir/builder.h"

namespace tilewright {

// The most parts of concats that the rules look at for one result.
inline constexpr int64_t kMaxConcatParts = 128;

// `view` is any op for which IsView holds.
Values AddView(const OpAttrs& view, const Values& operands);

Value AddReshape(Value x, const Dims& shape);

}  // namespace tilewright
