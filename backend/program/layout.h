// How a tensor is distributed over the tiles (cores with private memory). A
// layout cuts the tensor into a grid of blocks, each stored densely on one
// tile. Cutting [64, 32] in 4 by 2 gives eight blocks of [16, 16], and block
// (i, j) might lie on tile 2i + j. A layout's size grows with its splits, never
// with its elements.

#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "ir/permutation.h"
#include "ir/shape.h"
#include "support/fields.h"

namespace tilewright {

// A range of one axis. A block's tile is the sum of its parts' `tile`.
struct Part {
  int64_t begin = 0;
  int64_t size = 0;
  int64_t tile = 0;
  TW_FIELDS(Part, begin, size, tile)

  int64_t end() const { return begin + size; }
};
using Parts = std::vector<Part>;

// Returns tile % tiles. Dividing is slow, and few tiles wrap more than once.
inline int64_t Wrapped(int64_t tile, int64_t tiles) {
  if (tile >= tiles) tile -= tiles;
  return tile < tiles ? tile : tile % tiles;
}

// One cell of a layout's grid, made of one part of each axis.
struct Block {
  int64_t index = 0;  // Row-major over the axes' parts.
  Box box;
  int64_t tile = 0;  // Before the replica's offset, and before wrapping.
};

// A tensor is stored in its "home" layout, where each axis's parts ascend and
// cover it exactly, and there is one replica. The layout in which a vertex
// wants an operand may have overlaps (halos), gaps, and replicas (multicast). A
// tile holds at most one block of a layout.
struct Layout {
  std::vector<Parts> axes;
  // The axes within a block, from outermost to innermost.
  Permutation order;
  // Tile offsets. Each block has a copy on its own tile plus each offset,
  // modulo the number of tiles.
  std::vector<int64_t> replicas = {0};
  // Added after that modulus. It is zero, except for a layout on the I/O tiles.
  int64_t first_tile = 0;
  TW_FIELDS(Layout, axes, order, replicas, first_tile)

  // One row-major block.
  static Layout Whole(const Dims& shape);

  int rank() const { return static_cast<int>(axes.size()); }
  int64_t block_count() const;
  Block block(int64_t index) const;
  // The greatest size along each axis.
  Dims LargestBlock() const;
  // The element strides of a block of these sizes.
  Dims Strides(const Dims& sizes) const;

  // An instance is one replica of one block. They are numbered block by block.
  int64_t instance_count() const {
    return block_count() * std::ssize(replicas);
  }
  int64_t instance(const Block& block, int64_t replica) const {
    return block.index * std::ssize(replicas) + replica;
  }
  int64_t TileOf(const Block& block, int64_t replica, int64_t tiles) const {
    return first_tile + Wrapped(block.tile + replicas[replica], tiles);
  }

  template <typename Visitor>
  void ForEachBlock(Visitor visit) const {
    Block one = block(0);
    Dims parts(rank());
    do {
      visit(std::as_const(one));
    } while (Advance(parts, one));
  }
  // Steps to the next block, if there is one. `parts` says which part of each
  // axis the block has.
  bool Advance(Dims& parts, Block& block) const;

  // Calls visit(block, instance, tile) for each copy of each block.
  template <typename Visitor>
  void ForEachInstance(int64_t tiles, Visitor visit) const {
    ForEachBlock([&](const Block& one) {
      for (int64_t replica = 0; replica < std::ssize(replicas); ++replica)
        visit(one, instance(one, replica), TileOf(one, replica, tiles));
    });
  }
};

}  // namespace tilewright
