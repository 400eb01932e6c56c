// Times one conv or matmul by itself, with its operands already on the tiles in
// the layouts that it prefers.

#pragma once

#include <cstdint>

#include "backend/profile.pb.h"
#include "compiler/options.h"  // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

// Channels are totals over the groups. An empty list means ones, or no padding.
struct ConvLayer {
  int64_t batch = 1;
  int64_t in_channels = 1;
  int64_t out_channels = 1;
  int64_t groups = 1;
  Dims field;  // Of the input.
  Dims kernel;
  Dims stride;
  Dims dilation;
  Dims pads;  // All beginnings and then all ends, as in ONNX.
};

// An input [groups, m, k] times weights [groups, k, n].
struct MatmulLayer {
  int64_t m = 1;
  int64_t k = 1;
  int64_t n = 1;
  int64_t groups = 1;
};

// The report's plans are named "forward" and, with `training`, "weight
// gradient" and "input gradient". Training also counts an SGD update.
// Every tensor has the type in which the precision multiplies, fp32 by default.
absl::StatusOr<Profile> PlanLayer(const ConvLayer& layer, bool training,
                                  const Options& options = {});
absl::StatusOr<Profile> PlanLayer(const MatmulLayer& layer, bool training,
                                  const Options& options = {});

}  // namespace tilewright
