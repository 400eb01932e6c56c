// Load balancing for pipeline parallelism: chooses where to cut a model into
// stages so that the slowest stage is as fast as possible.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "ir/graph.h"

namespace tilewright {

// The compute and memory that one layer (an ONNX node) needs.
struct LayerLoad {
  std::string name;
  double cycles = 0;  // For one micro-batch, with its gradients.
  // Bytes that stay resident: weights, state and gradient accumulators.
  int64_t lasting_bytes = 0;
  int64_t crossing_bytes = 0;  // Activations sent over a cut just before it.
};

// Returns the load of each node that does work in the forward pass, in order.
std::vector<LayerLoad> LoadsOf(
    const Graph& outermost,
    absl::FunctionRef<double(const Graph&, const Op&)> cycles_of);

// The cost model of one pipeline stage.
struct StageModel {
  int64_t room = 0;  // Memory available for its layers' lasting_bytes.
  double cycles_per_excess_byte = 0;
  double cycles_per_crossing_byte = 0;
  double slowdown = 1;
  // In training, it stashes what it receives for each micro-batch under way.
  int64_t stashed_inputs = 0;
  // The cycles of the ranges of layers, [first, end), that it was compiled
  // with.
  std::map<std::pair<size_t, size_t>, double> measured;
};

// The micro-batches in a training step's batch, or 1.
int64_t MicroBatchesOf(const Graph& graph);

// Returns each stage's first layer. Needs at least as many layers as stages.
std::vector<size_t> Balance(absl::Span<const LayerLoad> layers,
                            absl::Span<const StageModel> stages);

}  // namespace tilewright
