// The planner's estimate of how long an operand takes to reach its tiles on a
// grid. It goes by the shape of each group of tiles that share a block: a row
// or a column takes one multicast, and scattered tiles take a message each.

#pragma once

#include <cstdint>

#include "backend/machine/machine_model.h"

namespace tilewright {

// The tiles first, first + stride, and so on, which all get one block.
struct Fanout {
  int64_t stride = 1;
  int64_t count = 1;
};

enum class Supplier : uint8_t {
  kMemory,      // One tile of the group reads the block, and passes it on.
  kNearTiles,   // Neighbours, or the group itself.
  kOtherTiles,  // Any.
};

// `received` is the cycles for which each receiver's port is busy, and `sent`
// the most that a tile would take to send its share once.
double FanoutCycles(const Target& target, const MachineModel& machine,
                    Fanout fanout, Supplier supplier, double received,
                    double sent);

// Whether the two go over different planes of a torus, and so at once.
bool RunSideBySide(const Target& target, const MachineModel& machine, Fanout a,
                   Fanout b);

}  // namespace tilewright
