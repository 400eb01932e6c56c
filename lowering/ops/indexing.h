// Lowers gather and scatter. The exchange is fixed at compile time, so rows
// can't be asked for: the indices go to every tile that holds part of the
// table.

#pragma once

#include "ir/ops.h"
#include "lowering/emitter.h"

namespace tilewright {

// The home in which a gather would like a table of this type.
Layout PreferredTableLayout(const Emitter& emitter, const TensorType& table,
                            int64_t count);

SourceId EmitGather(Emitter& emitter, SourceId table, SourceId indices);

// Works in the layout `home`, if given, and with `may_overwrite` on the table
// itself if it lies so.
SourceId EmitScatter(Emitter& emitter, const op::Scatter& scatter,
                     const Sources& operands, const std::optional<Layout>& home,
                     bool may_overwrite);

}  // namespace tilewright
