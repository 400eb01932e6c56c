// Divides the chips among the data-parallel replicas.

#pragma once

#include <cstdint>

#include "runtime/options.h"
#include "support/status.h"

namespace tilewright {

// The options for one of the replicas, whose chips are its pipeline stages.
absl::StatusOr<Options> OptionsOfReplica(Options options, int64_t replicas);

}  // namespace tilewright
