// Gives every block of a program an address on its tile.

#pragma once

#include "backend/program/program.h"
#include "support/thread_pool.h"

namespace tilewright {

// Constants and state go at the bottom, and the rest share what is above by
// liveness. Addresses may pass the end of a tile: whether a program fits is
// measured later.
void AssignAddresses(Program& program, ThreadPool& pool);

}  // namespace tilewright
