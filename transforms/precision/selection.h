// The ops that a quantised weight can pass through.

#pragma once

#include "ir/graph.h"

namespace tilewright {

// Whether the op's results hold only elements of its one operand, so that it
// makes no difference whether they are quantised before it or after.
bool OnlySelects(const Op& op);

// Whether it is such an op, and a result may leave some elements out.
bool TakesPart(const Op& op);

}  // namespace tilewright
