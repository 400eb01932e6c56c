// Loads a package on simulated chips, one for each shard of each pipeline
// stage. They run together, each on a thread of its own.

#pragma once

#include <memory>

#include "backend/device.h"
#include "backend/package.h"
#include "simulator/chip/shared_memory.h"

namespace tilewright {

// The pool must outlive the device. `checked` traps faults of the programs, as
// simulator/chip/checker.h describes. Packages that are loaded with the same
// `shared`, which has an entry for each shard, share their weights and caches.
std::unique_ptr<Device> Simulate(Package package, ThreadPool& pool,
                                 bool checked = false,
                                 absl::Span<SharedMemory> shared = {});

}  // namespace tilewright
