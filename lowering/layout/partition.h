// Helpers that build layouts: they cut a tensor into blocks and assign tiles.

#pragma once

#include <cstdint>

#include "backend/program/layout.h"

namespace tilewright {

// Cuts `whole` at multiples of `grain` into `count` parts, or fewer if it has
// fewer grains. They differ by at most one grain, the larger first: 10 in 3
// gives 4, 3, 3. Part i is on the tile whole.tile + i * tile_stride.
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

// Returns the layout of an operand that is broadcast along `axes`, where it has
// size one. The tiles that differed only along them become replicas.
Layout Collapsed(Layout layout, DimSpan axes);

// The same layout with a new outermost axis.
Layout WithLeadingAxis(Layout layout, Parts parts);

}  // namespace tilewright
