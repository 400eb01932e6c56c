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
    return machine.has_transposer() ? machine.RunCycles(all_bytes, path)
                                    : machine.RunsCycles(count, bytes, path);
  }

  int64_t count = 1;
  int64_t bytes = 0;      // Of each, rounded up.
  int64_t all_bytes = 0;  // Less than the sum, where runs share bytes.
};

struct Traffic {
  struct Tile {
    int64_t send = 0;  // These three are cycles.
    int64_t receive = 0;
    int64_t local = 0;
    int64_t copies = 0;  // How many it sends or receives.
    TW_FIELDS(Tile, send, receive, local, copies)
  };
  // Calls visit(tile, its traffic) for each tile that takes part.
  template <typename Visitor>
  void ForEachTile(Visitor visit) const {
    for (int64_t i = 0; i < tiles.size(); ++i) {
      if (tiles[i].copies > 0) visit(first_tile + i, tiles[i]);
    }
  }

  int64_t first_tile = 0;
  TileValues<Tile> tiles;  // From the first that takes part to the last.
  int64_t host_bytes = 0;
  int64_t remote_bytes = 0;
  bool crosses_tiles = false;
};

// For each pattern of exchange.
std::vector<Traffic> TrafficOfPatterns(const Program& program,
                                       const Patterns& patterns,
                                       const Target& target, ThreadPool& pool);

}  // namespace tilewright
