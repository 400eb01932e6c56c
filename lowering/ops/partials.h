// Combines partial results that lie on different tiles, in up to three stages.

#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "lowering/emitter.h"

namespace tilewright {

struct Staging {
  // What passes between stages. By default, the partials' own type.
  std::optional<DType> type;
  // Where the result lies. By default, wherever small tensors go next.
  std::optional<int64_t> first_tile;
};

// `partials` is [depth, ...], and `layout` is how one of them lies. Gives their
// reduction, of shape [...], after an epilogue with `operands` of that shape.
SourceId CombinePartials(Emitter& emitter, Fn fn, SourceId partials,
                         const Layout& layout, const Expr& epilogue,
                         absl::Span<const SourceId> operands = {},
                         const Staging& staging = {});

struct Combining {
  int64_t cycles = 0;  // Without the epilogue.
  int64_t share = 0;   // The most results that one tile ends with.
};
// What that takes, for row-major blocks of `sizes`.
Combining CombineCost(const Target& target, DType type, DType between,
                      int64_t depth, const Dims& sizes);

// How the result lies, from tile 0.
Layout CombinedLayout(const Layout& layout, int64_t depth);

// A sync, and then one tile receiving `bytes`.
int64_t ExchangeCycles(const Target& target, int64_t bytes);

}  // namespace tilewright
