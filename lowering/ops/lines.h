// Lowers ops that work along whole lines of one axis. A line stays on one tile
// while it is short, and is otherwise cut into chunks.

#pragma once

#include "ir/ops.h"
#include "lowering/emitter.h"

namespace tilewright {

// Scans each chunk, then combines it with the scan of the earlier chunks'
// totals.
SourceId EmitScan(Emitter& emitter, const op::Scan& scan, SourceId source);

// Only the first `used` of each line need be right. If that is few, keeps the
// best of each chunk, round by round. Else runs a bitonic network whose
// comparators sort two chunks together.
Sources EmitSort(Emitter& emitter, const op::Sort& sort, SourceId source,
                 int64_t used);

}  // namespace tilewright
