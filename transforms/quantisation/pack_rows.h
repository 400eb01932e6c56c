// Packs a tensor at run time, in any format. Only block floats have a vertex of
// their own for that, so the others take a reduction and elementwise ops.

#pragma once

#include "transforms/quantisation/packed.h"

namespace tilewright {

// The groups of `pack` lie along the last axis. The result unpacks to x's type.
Packed PackRows(Value x, const op::Pack& pack);

}  // namespace tilewright
