// Tells a vertex the shape, strides and position of each block of a buffer. It
// holds no addresses, so all buffers of one pattern share it.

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
    int64_t first;  // This and `position` are as in Operand.
    int64_t position;
    // An alias's block lies `offset` bits into a block of one of its source's
    // buffers.
    int64_t offset;
    int32_t buffer;
    int32_t block;
  };

  std::vector<Site> of_block;
  std::deque<Geometry> geometries;
};

// Fills in `sites`. Fails if a block is not stored on the tile that uses it.
absl::Status FindSites(const Program& program, BufferId id, Sites& sites);

}  // namespace tilewright
