// Carries constants and expressions over to other float types.

#pragma once

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "ir/graph.h"

namespace tilewright {

// Each element times `factor`, rounded once. Both types are floats.
Tensor Converted(const Tensor& tensor, DType to, double factor = 1);

// The largest magnitude among the finite elements, or zero.
double LargestFinite(const Tensor& tensor);

// `expr` for arguments of the types `args`, with each step in the type that
// `retype` gives for its old one, and cast to `result` at the end.
Expr Retyped(const Expr& expr, absl::Span<const DType> args,
             absl::FunctionRef<DType(DType)> retype, DType result);

// A view's attributes for operands of the type `to`.
OpAttrs RetypedView(OpAttrs view, DType to);

}  // namespace tilewright
