// The reference implementation of the IR's scalar functions.

#pragma once

#include "ir/expr.h"
#include "ir/scalar.h"

namespace tilewright::host {

// Applies `fn` to operands of one type, and rounds to the type `result`. A
// unary function ignores `b`.
Scalar Apply(Fn fn, DType result, Scalar a, Scalar b);

}  // namespace tilewright::host
