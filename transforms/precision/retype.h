// Converts constants, expressions and views to other float types.

#pragma once

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "ir/graph.h"

namespace tilewright {

// Returns `value * factor` as `to`, rounding once. Both types are floats. The
// work is done when the result is read.
Parameter Converted(const Parameter& value, DType to, double factor = 1);

// The largest magnitude among the finite elements, or zero. It is one for a
// value that can't be read.
double LargestFinite(const Parameter& value);

// Rebuilds `expr` for arguments of the types `args`. `retype` maps each
// instruction's old type to its new one, and the result is cast to `result`.
Expr Retyped(const Expr& expr, absl::Span<const DType> args,
             absl::FunctionRef<DType(DType)> retype, DType result);

// A view's attributes for operands of the type `to`.
OpAttrs RetypedView(OpAttrs view, DType to);

}  // namespace tilewright
