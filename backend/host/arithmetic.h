// What the scalar functions mean, one element at a time.

#pragma once

#include "ir/expr.h"
#include "ir/scalar.h"

namespace tilewright::host {

// `fn` of operands of one type, rounded to `result`. A unary one ignores `b`.
Scalar Apply(Fn fn, DType result, Scalar a, Scalar b);

}  // namespace tilewright::host
