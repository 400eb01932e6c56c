// Loads a package on simulated chips, one for each pipeline stage. The stages
// run together, each on a thread of its own.

#pragma once

#include <memory>

#include "backend/device.h"
#include "backend/package.h"

namespace tilewright {

// The pool must outlive the device. `checked` traps faults of the programs, as
// simulator/chip/checker.h describes.
std::unique_ptr<Device> Simulate(Package package, ThreadPool& pool,
                                 bool checked = false);

}  // namespace tilewright
