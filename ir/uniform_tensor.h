// Makes a tensor of any size that repeats one number, in little host memory.

#pragma once

#include "ir/tensor.h"
#include "support/status.h"

namespace tilewright {

// Its bytes are a few filled pages, mapped over and over, so nothing may
// write to it.
absl::StatusOr<Tensor> UniformTensor(Scalar value, const Dims& shape);

}  // namespace tilewright
