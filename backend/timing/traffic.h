// Measures one exchange: the cycles that each tile spends sending and
// receiving, and the bytes that go to or from the host and remote memory.

#pragma once

#include <cstdint>
#include <vector>

#include "backend/machine/machine_model.h"
#include "backend/program/block_copies.h"
#include "backend/program/patterns.h"

namespace tilewright {

// A copy as contiguous runs. Each takes whole cycles, so scattered elements
// move slowly.
struct Runs {
  Runs(const Copy& copy, DType type);
  int64_t Cycles(const MachineModel& machine, CopyPath path) const {
    return machine.RunsCycles(count, bytes, path);
  }

  int64_t count = 1;
  int64_t bytes = 0;
};

struct Traffic {
  struct Tile {
    int64_t tile = 0;
    int64_t send = 0;  // These three are cycles.
    int64_t receive = 0;
    int64_t local = 0;
    int64_t copies = 0;  // How many it sends or receives.
  };
  std::vector<Tile> tiles;  // Those that take part.
  int64_t host_bytes = 0;
  int64_t remote_bytes = 0;
  bool crosses_tiles = false;
};

// For each pattern of exchange.
std::vector<Traffic> TrafficOfPatterns(const Program& program,
                                       const Patterns& patterns,
                                       const Target& target, ThreadPool& pool);

}  // namespace tilewright
