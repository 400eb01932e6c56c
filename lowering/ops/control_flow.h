// Lowers If and Loop to jumps. Both keep their results in fixed buffers, which
// the bodies overwrite.

#pragma once

#include "absl/functional/function_ref.h"
#include "ir/graph.h"
#include "lowering/emitter.h"
#include "support/status.h"

namespace tilewright {

// A callback that lowers a body on the given inputs and returns its outputs,
// writing the first ones to the buffers `carried`. It leaves the emitter's
// layer unchanged.
using BodyLowering = absl::FunctionRef<absl::StatusOr<Sources>(
    const Graph& body, const Sources& inputs,
    const std::vector<BufferId>& carried)>;

absl::StatusOr<Sources> EmitIf(Emitter& emitter, const op::If& op,
                               const Sources& operands, BodyLowering lower);

// Returns the layer that a copy of a loop's operand is charged to: the node
// that makes its next value or, if it is loop-invariant, that first reads it.
Layer OwnerOf(const op::Loop& op, size_t operand);

// `may_overwrite` says whether the loop can carry an operand in its own buffer.
absl::StatusOr<Sources> EmitLoop(Emitter& emitter, const op::Loop& op,
                                 const Sources& operands,
                                 absl::FunctionRef<bool(size_t)> may_overwrite,
                                 BodyLowering lower);

}  // namespace tilewright
