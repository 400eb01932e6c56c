// The memory that holds the second buffers of transfers, and how a tensor lies
// in it.

#pragma once

#include <cstdint>
#include <optional>

#include "backend/program/layout.h"

namespace tilewright {

// Either the memory of some I/O tiles or, on a target with DMA, some of every
// tile's. With no bytes, the tiles wait for every transfer.
struct TransferSpace {
  int64_t io_tiles = 0;
  int64_t bytes = 0;  // On each tile that it spans.
  TW_FIELDS(TransferSpace, io_tiles, bytes)
};

// The most that inputs, outputs and messages may take of a space, where
// transfers that queue in a ring want the rest.
inline int64_t BytesForPorts(TransferSpace space, bool has_queues) {
  return has_queues ? space.bytes * 3 / 4 : space.bytes;
}

// A second buffer, before it has an address.
struct Staged {
  TensorType type;  // The tensor's, or flattened if that spreads more evenly.
  Layout layout;
  int64_t bytes = 0;  // That it takes on each tile.
};

// Spreads a tensor over `tiles` tiles, with its axes in `order` if one is
// given.
Staged Stage(const TensorType& type, int64_t tiles,
             const std::optional<Permutation>& order = {});

}  // namespace tilewright
