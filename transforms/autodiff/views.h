// Gradient rules for views. Only a broadcast's gradient, a sum, costs anything.

#pragma once

#include "transforms/autodiff/site.h"

namespace tilewright::autodiff {

Values Backward(const op::Reshape& view, const Site& site);
Values Backward(const op::Permute& view, const Site& site);
Values Backward(const op::Slice& view, const Site& site);
Values Backward(const op::Reverse& view, const Site& site);
Values Backward(const op::Broadcast& view, const Site& site);
Values Backward(const op::Pad& view, const Site& site);
Values Backward(const op::Concat& view, const Site& site);
Values Backward(const op::Split& view, const Site& site);

// Returns zeros of `shape`, with `part` at the positions that `slice` reads.
Value Unslice(Value part, const op::Slice& slice, const Dims& shape);

}  // namespace tilewright::autodiff
