// The gradient of a map. Where a function has a corner, it takes the value that
// PyTorch gives for the ONNX op that the map came from.

#pragma once

#include "transforms/autodiff/site.h"

namespace tilewright::autodiff {

Values Backward(const op::Map& map, const Site& site);

}  // namespace tilewright::autodiff
