// When each stage of a pipeline works on each micro-batch.

#pragma once

#include <cstdint>
#include <vector>

#include "backend/profile.pb.h"

namespace tilewright {

// False where a micro-batch must leave the last stage before the next can
// start.
bool StagesOverlap(const Profile& profile);

// The cycles at which one batch's work starts, by stage and micro-batch. A
// stage starts once it is free and the one before it has finished. Each stage's
// last entry, after the micro-batches, is for its `once_cycles`.
std::vector<std::vector<int64_t>> StageStarts(const Profile& profile);

}  // namespace tilewright
