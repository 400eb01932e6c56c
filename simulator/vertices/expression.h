// Runs an expression over a block, an instruction at a time on runs of lanes.

#pragma once

#include "ir/expr.h"
#include "simulator/vertices/operand.h"

namespace tilewright {

void RunMap(const Expr& expr, Operands inputs, const Operand& output,
            Scratch& scratch);

// Applies an epilogue to `sums`, which are lanes with the output's dense
// strides.
void RunEpilogue(const Expr& epilogue, void* sums, Operands extras,
                 const Operand& output, Scratch& scratch);

}  // namespace tilewright
