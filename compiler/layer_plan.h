// Times one conv or matmul by itself, with its operands already on the tiles in
// the layouts that it prefers, or else in remote memory.

#pragma once

#include <cstdint>

#include "backend/profile.pb.h"
#include "compiler/options.h"  // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

// Which of a layer's tensors lie in remote memory. With kAll, the result ends
// there too.
enum class RemoteTensors : uint8_t { kNone, kWeights, kAll };

// From "none", "weights" or "all".
absl::StatusOr<RemoteTensors> ParseRemoteTensors(std::string_view word);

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
  RemoteTensors remote = RemoteTensors::kNone;
};

// An input [groups, m, k] times weights [groups, k, n].
struct MatmulLayer {
  int64_t m = 1;
  int64_t k = 1;
  int64_t n = 1;
  int64_t groups = 1;
  RemoteTensors remote = RemoteTensors::kNone;
};

// The report's plans are named "forward" and, with `training`, "weight
// gradient" and "input gradient". Training also counts an SGD update.
// Every tensor has the type in which the precision multiplies, fp32 by default.
absl::StatusOr<Profile> PlanLayer(const ConvLayer& layer, bool training,
                                  const Options& options = {});
absl::StatusOr<Profile> PlanLayer(const MatmulLayer& layer, bool training,
                                  const Options& options = {});

}  // namespace tilewright
