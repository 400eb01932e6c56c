// The clock. It counts each step's cycles from the bytes that each tile
// sends and receives and the sizes of its vertex, without running the program.

#pragma once

#include <cstdint>
#include <vector>

#include "backend/machine/energy_model.h"
#include "backend/machine/machine_model.h"
#include "backend/program/patterns.h"

namespace tilewright {

// One step's cycles, by phase. Each phase takes as long as its slowest tile.
// The time on links between chips depends on other chips, and is the
// timeline's.
struct StepCost : TransferCycles {
  int64_t launch = 0;  // The part of `sync` that starts the step's layer.
  int64_t compute = 0;
  int64_t macs = 0;
  int64_t exchanged_bytes = 0;
  // What the MACs would take if they kept every tile busy.
  double peak_cycles = 0;
  Picojoules energy;

  int64_t total() const { return sync + exchange + host + compute; }
};

// What one step costs each tile. A phase that the step lacks is empty.
struct TileCycles {
  TileValues<int64_t> exchange;
  TileValues<int64_t> compute;
  TileValues<float> links;  // On a grid, as in NetworkLoad::Total.
};

struct ProgramCost {
  std::vector<StepCost> steps;
  // For each step, the index of the first equivalent step. Only those first
  // steps have their `tiles` filled in.
  std::vector<size_t> first_alike;
  std::vector<TileCycles> tiles;
  // The room that the code takes on each tile.
  std::vector<int64_t> code_bytes;
};

ProgramCost TimeProgram(const Program& program, const Patterns& patterns,
                        const Target& target, ThreadPool& pool);

}  // namespace tilewright
