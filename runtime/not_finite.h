// Finds NaN and infinity in tensors.

#pragma once

#include "ir/tensor.h"

namespace tilewright {

bool HasNan(const Tensor& tensor);
// Whether no element is NaN or infinite.
bool IsFinite(const Tensor& tensor);

}  // namespace tilewright
