// Lowers ops that compute each element by itself.

#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "lowering/emitter.h"

namespace tilewright {

// Runs where an operand already lies.
SourceId EmitMap(Emitter& emitter, const Expr& expr,
                 absl::Span<const SourceId> operands);

// Writes over `place`, which has the operands' shape, if it lies in a grid that
// suits them. They may read it only element for element.
SourceId EmitMapOver(Emitter& emitter, const Expr& expr,
                     absl::Span<const SourceId> operands, SourceId place);

SourceId EmitIota(Emitter& emitter, int64_t size);

// A new scalar buffer that holds `value`.
BufferId EmitScalar(Emitter& emitter, Scalar value);

// Ends a step with a vertex that has an expression, fetching `operands` as its
// last inputs in the layout of its output.
void EndStepWithExpr(Emitter& emitter, Vertex vertex,
                     std::vector<BufferId> inputs,
                     absl::Span<const SourceId> operands, BufferId output);

}  // namespace tilewright
