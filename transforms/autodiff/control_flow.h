// Gradient rules for ifs and loops. Both recompute their bodies' forward pass.
//
// A loop is first run once more, to stack the carried values that the gradient
// reads. A second loop then goes through the trips backwards.

#pragma once

#include "transforms/autodiff/site.h"

namespace tilewright::autodiff {

// Backpropagates `seeds`, the gradients of `outputs`, and returns the gradients
// of `targets`.
using Pullback = Values (*)(Builder& builder, const Values& outputs,
                            const Values& seeds, const Values& targets);

Values Backward(const op::If& branch, const Site& site, Pullback pullback);
Values Backward(const op::Loop& loop, const Site& site, Pullback pullback);

}  // namespace tilewright::autodiff
