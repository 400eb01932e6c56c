// Lowers reductions over axes and over sliding windows.

#pragma once

#include "ir/ops.h"
#include "lowering/emitter.h"

namespace tilewright {

// Either reduces each block where it lies and combines the partials, or first
// brings whole lines together, whichever is estimated to be faster.
SourceId EmitReduce(Emitter& emitter, op::Reduce reduce, Sources operands);

// Spreads the result, and sends each tile its windows with their halos.
SourceId EmitWindow(Emitter& emitter, const op::Window& window,
                    SourceId source);

}  // namespace tilewright
