// Reduces partial results across tiles, such as the partial sums of a matmul
// whose inner dimension is split. It uses a tree of up to three stages.

#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "lowering/emitter.h"

namespace tilewright {

struct Staging {
  // The type sent between stages. By default, the partials' own type.
  std::optional<DType> type;
  // The result's first tile. By default, wherever small tensors go next.
  std::optional<int64_t> first_tile;
};

// Reduces `partials`, [depth, ...], over its first axis, and applies `epilogue`
// with `operands` of the result's shape. `layout` is that of one partial.
SourceId CombinePartials(Emitter& emitter, Fn fn, SourceId partials,
                         const Layout& layout, const Expr& epilogue,
                         absl::Span<const SourceId> operands = {},
                         const Staging& staging = {});

struct Combining {
  int64_t cycles = 0;  // Without the epilogue.
  int64_t share = 0;   // The most results that one tile ends with.
};
// Estimates the cost of CombinePartials, for row-major blocks of `sizes`.
Combining CombineCost(const Target& target, DType type, DType between,
                      int64_t depth, const Dims& sizes);

// Returns the layout of CombinePartials' result, starting at tile 0.
Layout CombinedLayout(const Layout& layout, int64_t depth);

}  // namespace tilewright
