// The gradient rule for elementwise ops (maps). Where a function is not
// differentiable, as Relu at 0, it follows PyTorch's choice for the ONNX op
// that the map came from.

#pragma once

#include "transforms/autodiff/site.h"

namespace tilewright::autodiff {

Values Backward(const op::Map& map, const Site& site);

}  // namespace tilewright::autodiff
