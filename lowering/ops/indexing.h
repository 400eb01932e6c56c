// Lowers gather and scatter. Exchanges are fixed at compile time, so a tile
// can't request rows by index. Instead, the indices go to every tile that holds
// part of the table.

#pragma once

#include "ir/ops.h"
#include "lowering/emitter.h"

namespace tilewright {

// Returns the home layout that a gather prefers for a table of this type.
Layout PreferredTableLayout(const Emitter& emitter, const TensorType& table,
                            int64_t count);

SourceId EmitGather(Emitter& emitter, SourceId table, SourceId indices);

// Scatters in the layout `home`, if given. With `may_overwrite`, it updates the
// table in place if that is already in the right layout.
SourceId EmitScatter(Emitter& emitter, const op::Scatter& scatter,
                     const Sources& operands, const std::optional<Layout>& home,
                     bool may_overwrite);

}  // namespace tilewright
