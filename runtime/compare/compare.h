// Finds where low precision loses accuracy. It runs a model on the simulator in
// the options' precision and on the host in fp32, and compares each layer.

#pragma once

#include "runtime/compare/comparison.pb.h"  // IWYU pragma: export
#include "runtime/feeds.h"                  // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

inline constexpr double kDefaultTolerance = 0.1;

// Each layer goes to the host as soon as it is made, so this needs no more tile
// memory than a run, and the fp32 model needn't fit at all.
absl::StatusOr<Comparison> Compare(const Model& model, const Options& options,
                                   const TensorMap& feeds,
                                   double tolerance = kDefaultTolerance);

}  // namespace tilewright
