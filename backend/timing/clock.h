// Counts each step's cycles from the program itself: the bytes that each tile
// really sends and receives, and the sizes of its vertex. It needs no values.

#pragma once

#include <cstdint>
#include <vector>

#include "backend/program/patterns.h"

namespace tilewright {

class Target;

// Each phase costs what its slowest tile costs.
struct StepCost {
  int64_t sync = 0;
  int64_t exchange = 0;
  int64_t host = 0;    // Remote memory is behind the host link too.
  int64_t remote = 0;  // That part of `host`.
  int64_t chip_link = 0;
  int64_t compute = 0;
  int64_t macs = 0;
  int64_t exchanged_bytes = 0;
  // What the MACs would take if they kept every tile busy.
  double peak_cycles = 0;

  int64_t total() const { return sync + exchange + host + chip_link + compute; }
};

// What one step costs each tile. A phase that the step lacks is empty.
struct TileCycles {
  std::vector<int64_t> exchange;
  std::vector<int64_t> compute;
};

struct ProgramCost {
  std::vector<StepCost> steps;
  // For each step, the first that is like it. Only those have `tiles`.
  std::vector<size_t> first_alike;
  std::vector<TileCycles> tiles;
  // For each tile. Exchanges that differ only in their buffers' addresses share
  // their code.
  std::vector<int64_t> code_bytes;
};

ProgramCost TimeProgram(const Program& program, const Patterns& patterns,
                        const Target& target, ThreadPool& pool);

}  // namespace tilewright
