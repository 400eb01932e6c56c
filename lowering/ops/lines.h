// Lowers scans, sorts and custom vertices, which work on whole lines along one
// axis.

#pragma once

#include "ir/ops.h"
#include "lowering/emitter.h"

namespace tilewright {

// Scans each chunk, then combines it with the scan of the earlier chunks'
// totals.
SourceId EmitScan(Emitter& emitter, const op::Scan& scan, SourceId source);

// Only the first `used` elements of each line need be right, as for a top-k. If
// they are few, it keeps the best of each chunk, round by round. Otherwise it
// runs a bitonic network whose comparators sort two chunks together.
Sources EmitSort(Emitter& emitter, const op::Sort& sort, SourceId source,
                 int64_t used);

// Each row stays on one tile, however long it is.
SourceId EmitCustom(Emitter& emitter, const op::Custom& custom,
                    const Sources& operands);

}  // namespace tilewright
