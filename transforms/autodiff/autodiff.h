// Reverse-mode differentiation. Gradients are ordinary ops, added to the graph
// that is being built.

#pragma once

#include "absl/types/span.h"
#include "ir/builder.h"  // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

// Returns the gradient of the one-element float `loss` with respect to each
// value, in that value's type. It is zero for integers and bools, and where the
// loss doesn't depend on the value. New ops have the forward op's origin, with
// the role kGradient, and "Grad" appended to its op type.
//
// An op with no gradient on the way to the loss is an error, and fails the
// builder too.
absl::StatusOr<Values> Gradients(Value loss,
                                 absl::Span<const Value> with_respect_to);

// Returns `sum + gradient`. A gather's gradient is sparse, so only its rows are
// added to the sum.
Value AddGradient(Value sum, Value gradient);

}  // namespace tilewright
