// The gradients of ifs and loops, whose bodies are computed again.
//
// A loop is first run once more, to stack the carried values that the gradient
// reads. A second loop then goes through the trips backwards.

#pragma once

#include "transforms/autodiff/site.h"

namespace tilewright::autodiff {

// The gradients of `targets`, given `seeds` as those of `outputs`.
using Pullback = Values (*)(Builder& builder, const Values& outputs,
                            const Values& seeds, const Values& targets);

Values Backward(const op::If& branch, const Site& site, Pullback pullback);
Values Backward(const op::Loop& loop, const Site& site, Pullback pullback);

}  // namespace tilewright::autodiff
