// Measures the error of a low-precision tensor against its fp32 reference.

#pragma once

#include "ir/tensor.h"
#include "runtime/compare/comparison.pb.h"

namespace tilewright {

// Fills in all but the row's names. `narrow` is the type of activations.
// Tensors of different shapes have an error of 1.
void MeasureDeviation(const Tensor& result, const Tensor& reference,
                      DType narrow, Comparison::Row& row);

}  // namespace tilewright
