// Profiles time: when each step runs, and how long each tile works rather than
// waits.

#pragma once

#include <cstdint>
#include <string_view>

#include "absl/types/span.h"
#include "backend/profile.pb.h"
#include "backend/timing/timeline.h"

namespace tilewright {

// Fills in the timing fields of `detail`, whose memory fields must be set
// already. `runs` says how many times each step ran, and `timeline` is the
// chip's alone.
void MeasureActivity(const Program& program, const ProgramCost& cost,
                     absl::Span<const int64_t> runs, const Timeline& timeline,
                     Profile::ChipDetail& detail);

// The report's form of a critical path.
Profile::Cycles ToCycles(const PathCycles& path);

// The key of the largest part. Remote memory counts under the host, unless it
// is the chip's own DRAM.
std::string_view BoundOf(const Profile::Cycles& cycles, bool has_dram);

// Replaces the latency, the throughput, the busy shares and each chip's
// activities with those of `timeline`. The profile must have its details.
void ShowTimeline(const Timeline& timeline, double clock_hz, Profile& profile);

}  // namespace tilewright
