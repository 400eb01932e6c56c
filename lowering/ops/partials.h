// Combines partial results that lie on different tiles, in up to three stages.

#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "lowering/emitter.h"

namespace tilewright {

// `partials` is [depth, ...], and `layout` is how one of them lies. Gives their
// reduction, of shape [...], after an epilogue with `operands` of that shape.
SourceId CombinePartials(Emitter& emitter, Fn fn, SourceId partials,
                         const Layout& layout, const Expr& epilogue,
                         absl::Span<const SourceId> operands = {});

// What that costs, for blocks of `elements` each.
int64_t CombineCycles(const Target& target, DType type, int64_t depth,
                      int64_t elements);

// A sync, and then one tile receiving `bytes`.
int64_t ExchangeCycles(const Target& target, int64_t bytes);

}  // namespace tilewright
