// The memory that holds the second buffers of transfers, and how a tensor lies
// in it.

#pragma once

#include <cstdint>

#include "backend/program/layout.h"

namespace tilewright {

// Either the memory of some I/O tiles or, on a target with DMA, some of every
// tile's. With no bytes, the tiles wait for every transfer.
struct TransferSpace {
  int64_t io_tiles = 0;
  int64_t bytes = 0;  // On each tile that it spans.
  TW_FIELDS(TransferSpace, io_tiles, bytes)
};

// Spreads a second buffer evenly over `tiles` tiles.
Layout StagedLayout(const Dims& shape, const Permutation& order, int64_t tiles);

// The bytes that such a buffer takes on each of them.
int64_t StagedBytes(const Layout& layout, DType dtype);

}  // namespace tilewright
