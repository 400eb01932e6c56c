// Makes a tile program load its code in parts from remote memory, so that only
// one part at a time takes tile memory.

#pragma once

#include "backend/package.h"
#include "support/thread_pool.h"

namespace tilewright {

// Renumbers the plans' steps too. Returns false, and changes nothing, if even
// the code of one step doesn't fit beside the data.
bool LoadCodeInParts(Program& program, std::vector<PlanRecord>& plans,
                     const Target& target, ThreadPool& pool);

}  // namespace tilewright
