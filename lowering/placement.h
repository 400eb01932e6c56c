// Chooses the tiles that an op runs on, from where its operands are stored.

#pragma once

#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "lowering/emitter.h"

namespace tilewright {

// A vertex takes longer to start than to work through this many elements, so
// nothing is gained by smaller blocks.
inline constexpr int64_t kMinBlockElements = 64;

// Indices that don't fit on a tile at once are handled in rounds of one step.
inline constexpr int64_t kMaxIndexRounds = 256;

// Returns the home layout of `source`, if it has one that is balanced enough to
// compute in.
std::optional<Layout> HomeOf(const Emitter& emitter, SourceId source);

// The order of axes in which `source` is stored.
Permutation OrderOf(const Emitter& emitter, SourceId source);

struct Storage {
  int64_t run = kMaxElements;  // Contiguous elements, if few enough to be slow.
  int64_t block = 0;           // The most elements that a tile holds.
};
// Samples how `source` is stored, as an exchange into `order` would find it.
Storage Probe(const Emitter& emitter, SourceId source,
              const Permutation& order);

// Returns a home layout that spreads `shape` evenly, starting at tile 0.
Layout Spread(const Emitter& emitter, const Dims& shape,
              const Permutation& order, DimSpan whole_axes = {},
              int64_t min_elements = kMinBlockElements);

// An even home layout in `order` for a copy of `source`. Its blocks stay long
// along the axis that is innermost now, so that few tiles trade with each
// other.
Layout Transposed(const Emitter& emitter, SourceId source,
                  const Permutation& order);

// Returns the layout for an elementwise op: the first home among `operands`,
// unless a later one is much finer, or else a new layout.
Layout LayoutFor(Emitter& emitter, absl::Span<const SourceId> operands);

// Whether `source` is a broadcast along some axis.
bool IsRepeated(const Emitter& emitter, SourceId source);

// Fetches an operand of an expression. Along its broadcast axes, each tile
// receives only one copy.
BufferId FetchRepeated(Emitter& emitter, SourceId source, const Layout& layout);

// Materialises a large broadcast, with each tile making its own copies. In a
// plain exchange, the few tiles that hold the operand would send them all.
SourceId Unrepeated(Emitter& emitter, SourceId source);

// Applies a view, first calling Unrepeated if the view would hide a broadcast
// that is on the tiles. A view of what is off them stays off.
SourceId EmitView(Emitter& emitter, const View& view, SourceId source);

// Whether none of it is on the tiles.
bool LiesOffTiles(const Emitter& emitter, SourceId source);

// Brings `source` onto the tiles, if any of it lies off them.
SourceId OnTiles(Emitter& emitter, SourceId source);

// Overwrites a buffer in a home layout with `source`, in a step of its own.
void CopyInto(Emitter& emitter, SourceId source, BufferId buffer);

// Like CopyInto, but into a new buffer.
BufferId Materialise(Emitter& emitter, SourceId source, Layout layout);

}  // namespace tilewright
