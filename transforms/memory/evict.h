// Keeps a graph's activations under a budget of bytes. It walks the ops in
// order and, wherever too much is live, drops the tensor that is cheapest to do
// without for its size and the time until it is read again. A dropped tensor is
// computed again when it is needed or, where that costs more, waits in remote
// memory.

#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string_view>

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

bool CanRunAgain(const Op& op);
Origin Recomputed(Origin origin);

struct EvictionCosts {
  std::function<double(const Graph&, const Op&)> cycles_of;
  // None keeps everything on the chip.
  std::optional<double> remote_cycles_per_byte;
  double remote_latency = 0;
  int64_t remote_bytes = std::numeric_limits<int64_t>::max();
  // The code that each op takes, on all tiles together.
  int64_t bytes_per_op = 0;
};

struct Evicted {
  Graph graph;
  int64_t peak = 0;   // It is over the budget only where nothing could go.
  double cycles = 0;  // That this adds, by the costs.
  int64_t recomputed_ops = 0;
  int64_t spilled_bytes = 0;
};

// The first `carried` outputs overwrite as many inputs.
absl::StatusOr<Evicted> Evict(const Graph& graph, int64_t carried,
                              int64_t budget, const EvictionCosts& costs);

}  // namespace tilewright
