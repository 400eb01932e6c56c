// Checks a tile program before anything trusts it.

#pragma once

#include "backend/program/patterns.h"
#include "support/status.h"
#include "support/thread_pool.h"

namespace tilewright {

class Target;

// One that passes can be timed, and loading or running it either gives an error
// or stays within its own buffers. Whether they fit is the profiler's to say,
// and whether live ones overlap is checked mode's. It gives the patterns,
// which it had to find.
absl::StatusOr<Patterns> VerifyProgram(const Program& program,
                                       const Target& target, ThreadPool& pool);

}  // namespace tilewright
