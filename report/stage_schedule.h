// When each stage of a pipeline works on each micro-batch.

#pragma once

#include <cstdint>
#include <vector>

#include "backend/profile.pb.h"

namespace tilewright {

// The cycles at which the work starts, by stage and then by micro-batch. A
// stage starts once it is free and the one before it has finished. Each stage's
// last entry, after the micro-batches, is for its `once_cycles`.
std::vector<std::vector<int64_t>> StageStarts(const Profile& profile);

}  // namespace tilewright
