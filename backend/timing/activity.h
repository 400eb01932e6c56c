// When each step runs, and how long each tile works rather than waits.

#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "backend/profile.pb.h"
#include "backend/timing/clock.h"

namespace tilewright {

// Fills in the fields that are about time. `runs` is by step, and `detail` must
// have its memory already.
void MeasureActivity(const Program& program, const ProgramCost& cost,
                     absl::Span<const int64_t> runs,
                     Profile::ChipDetail& detail);

}  // namespace tilewright
