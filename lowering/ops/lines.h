// Lowers ops that work along whole lines of one axis. A line stays on one tile
// while it is short, and is otherwise cut into chunks.

#pragma once

#include "ir/ops.h"
#include "lowering/emitter.h"

namespace tilewright {

// Scans each chunk, then combines it with the scan of the earlier chunks'
// totals.
SourceId EmitScan(Emitter& emitter, const op::Scan& scan, SourceId source);

// Runs a bitonic network whose comparators sort two chunks together.
Sources EmitSort(Emitter& emitter, const op::Sort& sort, SourceId source);

}  // namespace tilewright
