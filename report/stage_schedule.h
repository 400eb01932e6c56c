// When each stage of a pipeline works on each micro-batch.

#pragma once

#include <cstdint>
#include <vector>

#include "backend/profile.pb.h"

namespace tilewright {

struct StageTotals {
  int64_t sum = 0;  // These two are of one micro-batch.
  int64_t slowest = 0;
  int64_t once_sum = 0;
  int64_t once_slowest = 0;
  int64_t micro_batches = 1;

  // One batch's cycles, if the stages work at once.
  int64_t Overlapped() const {
    return sum + (micro_batches - 1) * slowest + once_slowest;
  }
};
StageTotals TotalsOf(const Profile& profile);

// False where a micro-batch must leave the last stage before the next can
// start.
bool StagesOverlap(const Profile& profile);

// The cycles at which one batch's work starts, by stage and micro-batch. A
// stage starts once it is free and the one before it has finished. Each stage's
// last entry, after the micro-batches, is for its `once_cycles`.
std::vector<std::vector<int64_t>> StageStarts(const Profile& profile);

}  // namespace tilewright
