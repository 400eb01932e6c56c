// The gradients of convs and matmuls, which are convs and matmuls again.

#pragma once

#include "transforms/autodiff/site.h"

namespace tilewright::autodiff {

Values Backward(const op::Conv& conv, const Site& site);
Values Backward(const op::Matmul& matmul, const Site& site);

}  // namespace tilewright::autodiff
