// Lowers elementwise ops.

#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "lowering/emitter.h"

namespace tilewright {

// Computes `expr` on the tiles where an operand is already stored.
SourceId EmitMap(Emitter& emitter, const Expr& expr,
                 absl::Span<const SourceId> operands);

// Like EmitMap, but overwrites `place` if its layout is suitable. It has the
// operands' shape, and they may read it only element for element.
SourceId EmitMapOver(Emitter& emitter, const Expr& expr,
                     absl::Span<const SourceId> operands, SourceId place);

SourceId EmitIota(Emitter& emitter, int64_t size);

// A new scalar buffer that holds `value`.
BufferId EmitScalar(Emitter& emitter, Scalar value);

// Ends a step with a vertex that has an expression, fetching `operands` as its
// last inputs in the layout of its output.
void EndStepWithExpr(Emitter& emitter, Vertex vertex,
                     std::vector<BufferId> inputs,
                     absl::Span<const SourceId> operands,
                     std::vector<BufferId> outputs);

}  // namespace tilewright
