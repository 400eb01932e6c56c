// One simulated chip as a device.

#pragma once

#include <memory>

#include "backend/device.h"
#include "backend/package.h"
#include "simulator/chip/simulator.h"

namespace tilewright {

// The pool must outlive the device.
std::unique_ptr<Device> SimulateChip(std::shared_ptr<ChipProgram> chip,
                                     ThreadPool& pool, bool checked,
                                     ChipSite site = {});

}  // namespace tilewright
