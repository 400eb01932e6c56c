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

// With `may_overwrite`, updates the table where it lies.
SourceId EmitScatter(Emitter& emitter, const op::Scatter& scatter,
                     SourceId table, SourceId indices, SourceId updates,
                     bool may_overwrite);

}  // namespace tilewright
