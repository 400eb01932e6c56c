// Checks the simulator against the host op by op. In fp8 or block floats, a
// last bit that differs can round an activation the other way, and the layers
// after it then drift apart. So the host computes each op from the simulator's
// own operands, and no difference is passed on.
#pragma once

#include "runtime/feeds.h"

namespace tilewright {

// Gives the largest difference, as a share of a tensor's largest value, or an
// error that names the first op that differs by more than rounding explains.
absl::StatusOr<double> CheckOpByOp(const Model& model, const Options& options,
                                   const TensorMap& feeds);

}  // namespace tilewright
