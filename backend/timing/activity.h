// Profiles time: when each step runs, and how long each tile works rather than
// waits.

#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "backend/profile.pb.h"
#include "backend/timing/clock.h"

namespace tilewright {

// Fills in the timing fields of `detail`, whose memory fields must be set
// already. `runs` says how many times each step ran.
void MeasureActivity(const Program& program, const ProgramCost& cost,
                     absl::Span<const int64_t> runs,
                     Profile::ChipDetail& detail);

}  // namespace tilewright
