// Validates a tile program, so that later code can trust its ids and addresses.

#pragma once

#include "backend/program/patterns.h"
#include "support/status.h"
#include "support/thread_pool.h"

namespace tilewright {

class Target;

// A program that passes can be timed, and loading or running it either fails
// cleanly or stays within its own buffers. The profiler checks that it fits,
// and checked mode that live buffers don't overlap. Returns the exchange
// patterns, which verifying finds anyway.
absl::StatusOr<Patterns> VerifyProgram(const Program& program,
                                       const Target& target, ThreadPool& pool);

}  // namespace tilewright
