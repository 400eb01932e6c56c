// Chooses where an op should run, from where its operands already lie.

#pragma once

#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "lowering/emitter.h"

namespace tilewright {

// A vertex takes longer to start than to work through this many elements, so
// nothing is gained by smaller blocks.
inline constexpr int64_t kMinBlockElements = 64;

// Indices that don't fit a tile at once are taken in rounds, each a step.
inline constexpr int64_t kMaxIndexRounds = 256;

// The home layout in which `source` lies, if it has one that is even enough to
// compute in.
std::optional<Layout> HomeOf(const Emitter& emitter, SourceId source);

// The order of axes in which `source` is stored.
Permutation OrderOf(const Emitter& emitter, SourceId source);

struct Storage {
  int64_t run = kMaxElements;  // If its runs are short enough to move slowly.
  int64_t block = 0;           // The most elements that a tile holds.
};
// Samples how `source` is stored, as an exchange into `order` would find it.
Storage Probe(const Emitter& emitter, SourceId source,
              const Permutation& order);

// An even home layout from tile 0.
Layout Spread(const Emitter& emitter, const Dims& shape,
              const Permutation& order, DimSpan whole_axes = {},
              int64_t min_elements = kMinBlockElements);

// An even home layout in `order` for a copy of `source`. Its blocks stay long
// along the axis that is innermost now, so that few tiles trade with each
// other.
Layout Transposed(const Emitter& emitter, SourceId source,
                  const Permutation& order);

// For an elementwise op: the first home among `operands`, unless a later one is
// much finer, or else a new layout.
Layout LayoutFor(Emitter& emitter, absl::Span<const SourceId> operands);

// Whether `source` only repeats along some axis.
bool IsRepeated(const Emitter& emitter, SourceId source);

// Fetches an operand of an expression. Along axes where it only repeats, each
// tile gets it once.
BufferId FetchRepeated(Emitter& emitter, SourceId source, const Layout& layout);

// In an exchange, the tiles that hold a broadcast's operand send every repeat.
// This has the tiles make a long repeat themselves, for a consumer that needs
// it whole.
SourceId Unrepeated(Emitter& emitter, SourceId source);

// Applies a view, and that first if the view would hide a repeat.
SourceId EmitView(Emitter& emitter, const View& view, SourceId source);

// Overwrites a buffer in a home layout with `source`, in a step of its own.
void CopyInto(Emitter& emitter, SourceId source, BufferId buffer);

// The same, into a new buffer.
BufferId Materialise(Emitter& emitter, SourceId source, Layout layout);

}  // namespace tilewright
