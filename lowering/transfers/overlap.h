// Moves a tile program's transfers to the background, so that the tiles compute
// meanwhile. Each gets a second buffer in the transfer space, and an exchange
// between that and the place where it was wanted.
//
// - The host's inputs and outputs, and messages between stages, have a buffer
//   each. The next run's input arrives in it while this run computes. So does
//   a training step's next micro-batch, as the step takes its feeds in order.
// - A loop's slices have a buffer each too. The next trip's arrive, and the
//   last one's leave, while this trip computes.
// - Reads of remote memory start as early as a ring of buffers has room.
// - Writes to remote memory and all-to-alls share another ring. Each is awaited
//   when its result or its buffer is needed.
//
// What doesn't fit the space stays as it was, and so do the streams whose
// slots or rows are chosen at run time.

#pragma once

#include <cstdint>
#include <vector>

#include "backend/program/program.h"
#include "lowering/transfers/staging.h"  // IWYU pragma: export
#include "support/thread_pool.h"

namespace tilewright {

// The program must have its addresses. `overlaps_runs` says whether the next
// run can start before this one's outputs have left. Returns, for each old step
// and for the end, the first step that now stands for it.
std::vector<int64_t> OverlapTransfers(Program& program, TransferSpace space,
                                      bool overlaps_runs, ThreadPool& pool);

}  // namespace tilewright
