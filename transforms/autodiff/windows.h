// Gradients of pooling (op::Window), where `g` is the result's gradient. Both
// functions take one axis at a time, so a 3 x 3 window costs 3 + 3, not 3 * 3.

#pragma once

#include "transforms/autodiff/site.h"

namespace tilewright::autodiff {

// The gradient of a sum pool: for each element of an operand of `shape`, the
// sum of `g` over the windows that contain it.
Value SpreadOverWindows(const op::Window& window, Value g, const Dims& shape);

// The gradient of `x`, where `y` is its max or min over `window`. All goes to
// the first extreme of each window, in row-major order.
Value SendToFirstExtremes(const op::Window& window, Value x, Value y, Value g);

}  // namespace tilewright::autodiff
