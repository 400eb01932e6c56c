// Chooses where to cut a model so that the slowest stage is as fast as can be.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "ir/graph.h"

namespace tilewright {

struct LayerLoad {
  std::string name;
  double cycles = 0;  // For one micro-batch, with its gradients.
  // The weights, state and sums that each of its micro-batches uses.
  int64_t lasting_bytes = 0;
  int64_t crossing_bytes = 0;  // What a cut just before it would send forward.
};

// For each node that has work of its own in the forward pass, in order.
std::vector<LayerLoad> LoadsOf(
    const Graph& outermost, int64_t state,
    absl::FunctionRef<double(const Graph&, const Op&)> cycles_of);

// What layers cost on one stage.
struct StageModel {
  int64_t room = 0;  // For their lasting bytes.
  double cycles_per_excess_byte = 0;
  double cycles_per_crossing_byte = 0;
  double slowdown = 1;
};

// The first layer of each stage. There are at least as many layers as stages.
std::vector<size_t> Balance(absl::Span<const LayerLoad> layers,
                            absl::Span<const StageModel> stages);

}  // namespace tilewright
