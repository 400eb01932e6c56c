// How a vertex finds the blocks of a buffer. It names no addresses, so all
// buffers of one pattern share it.

#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "backend/program/program.h"
#include "simulator/vertices/operand.h"
#include "support/status.h"

namespace tilewright {

struct Sites {
  struct Site {
    const Geometry* geometry;
    int64_t first;  // These two are the operand's.
    int64_t position;
    // An alias's block lies `offset` bytes into a block of one of its source's
    // buffers.
    int64_t offset;
    int32_t buffer;
    int32_t block;
  };

  std::vector<Site> of_block;
  std::deque<Geometry> geometries;
};

// Refuses a buffer whose blocks are not on their own tiles.
absl::Status FindSites(const Program& program, BufferId id, Sites& sites);

}  // namespace tilewright
