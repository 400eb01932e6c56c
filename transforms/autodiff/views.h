// The gradients of views. Only a broadcast's costs anything.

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

// Zeros of `shape`, with `part` where `slice` reads.
Value Unslice(Value part, const op::Slice& slice, const Dims& shape);

}  // namespace tilewright::autodiff
