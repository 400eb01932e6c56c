// Reverse-mode differentiation. Gradients are ordinary ops, added to the graph
// that is being built.

#pragma once

#include "absl/types/span.h"
#include "ir/builder.h"  // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

// The gradient of the one-element float `loss` for each value, of that value's
// type. It is zero for integers and bools, and where the loss doesn't depend on
// the value. New ops have the forward op's origin, with "Grad" after its type.
//
// An op with no gradient on the way to the loss is an error, and fails the
// builder too.
absl::StatusOr<Values> Gradients(Value loss,
                                 absl::Span<const Value> with_respect_to);

// `sum + gradient`. A gather's gradient only adds its rows to the sum.
Value AddGradient(Value sum, Value gradient);

}  // namespace tilewright
