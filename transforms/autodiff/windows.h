// Sends gradients back through windows. Both functions take one axis at a time,
// so the work grows with the sum of a window's sizes and not their product.

#pragma once

#include "transforms/autodiff/site.h"

namespace tilewright::autodiff {

// For each element of an operand of `shape`, the sum of `g` over the windows
// that hold it.
Value SpreadOverWindows(const op::Window& window, Value g, const Dims& shape);

// The gradient of `x`, where `y` is its max or min over `window`. All goes to
// the first extreme of each window, in row-major order.
Value SendToFirstExtremes(const op::Window& window, Value x, Value y, Value g);

}  // namespace tilewright::autodiff
