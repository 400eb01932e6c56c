// Lowers If and Loop to jumps. Both keep their results in buffers of their own,
// which the bodies write by exchange.

#pragma once

#include "absl/functional/function_ref.h"
#include "ir/graph.h"
#include "lowering/emitter.h"
#include "support/status.h"

namespace tilewright {

// Lowers a body on the given inputs and gives its outputs. It leaves the
// emitter's layer as it found it.
using BodyLowering =
    absl::FunctionRef<absl::StatusOr<Sources>(const Graph&, const Sources&)>;

absl::StatusOr<Sources> EmitIf(Emitter& emitter, const op::If& op,
                               const Sources& operands, BodyLowering lower);

absl::StatusOr<Sources> EmitLoop(Emitter& emitter, const op::Loop& op,
                                 const Sources& operands, BodyLowering lower);

}  // namespace tilewright
