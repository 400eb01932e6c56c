// Recognises dequantisation, however a model spells it: narrow codes that are
// cast, less a zero point, times a scale. It takes unfused elementwise ops.
#pragma once

#include <optional>

#include "transforms/quantisation/packed.h"

namespace tilewright {

// The packed tensor that `x`, or what it is a view of, is computed from.
std::optional<Packed> AsDequantised(Value x);

}  // namespace tilewright
