// The energy that a vertex and a copy take. docs/energy.md has the formulas.

#pragma once

#include "absl/types/span.h"
#include "backend/program/vertex.h"
#include "backend/target.h"

namespace tilewright {

// Energy by where it is spent, in picojoules.
struct Picojoules {
  double compute = 0;
  double tile_memory = 0;
  double network = 0;
  double remote_memory = 0;
  double links = 0;

  void Add(const Picojoules& more, double times = 1) {
    compute += more.compute * times;
    tile_memory += more.tile_memory * times;
    network += more.network * times;
    remote_memory += more.remote_memory * times;
    links += more.links * times;
  }
  double total() const {
    return compute + tile_memory + network + remote_memory + links;
  }
};

// The type of the numbers that a mode's multipliers take.
DType MultipliedType(const MatrixMode& mode);

// On one tile, given its blocks there and the MACs that CostOf counts.
Picojoules EnergyOf(const Target& target, const Vertex& vertex,
                    absl::Span<const TensorType> inputs,
                    const TensorType& output, int64_t macs);

struct MovedBytes {
  double delivered = 0;  // Into buffers, by exchanges.
  double hops = 0;       // Each byte, times the links that it crosses.
  double remote = 0;
  double linked = 0;  // To or from the host or another chip.
};

Picojoules EnergyOf(const Target& target, const MovedBytes& bytes);

}  // namespace tilewright
