// Ways to cut a tensor into blocks and give the blocks tiles.

#pragma once

#include <cstdint>

#include "backend/program/layout.h"

namespace tilewright {

// Cuts `whole` into `count` parts, or as many as it has grains, that differ by
// at most one grain, the larger first. Part i is on the tile
// whole.tile + i * tile_stride.
Parts Cut(const Part& whole, int64_t count, int64_t grain = 1,
          int64_t tile_stride = 0);

// Gives the blocks the tiles 0, 1, ... in memory order, with no replicas.
void AssignTiles(Layout& layout);

// Cuts each block into at most `pieces`, outer axes first, but not into pieces
// of fewer than `min_elements`, and not along `whole_axes`. Then assigns tiles.
Layout Refine(Layout layout, int64_t pieces, int64_t min_elements,
              DimSpan whole_axes = {});

// The largest block that Refine makes of a row-major block of `sizes`.
Dims RefinedSizes(Dims sizes, int64_t pieces, int64_t min_elements,
                  DimSpan whole_axes = {});

// One block, in the given order.
Layout Unsplit(const Dims& shape, Permutation order);

// The layout of an operand that has size one along `axes` and is repeated
// there: the tiles that differed only along them become replicas.
Layout Collapsed(Layout layout, DimSpan axes);

// The same layout with a new outermost axis.
Layout WithLeadingAxis(Layout layout, Parts parts);

}  // namespace tilewright
