// Profiles a mesh or a torus: where its parts lie, and the load on each link.

#pragma once

#include "backend/profile.pb.h"
#include "backend/timing/clock.h"

namespace tilewright {

// `runs` says how many times each step ran. The target must have a grid.
Profile::ChipDetail::Network MeasureNetwork(const Target& target,
                                            const ProgramCost& cost,
                                            absl::Span<const int64_t> runs);

}  // namespace tilewright
